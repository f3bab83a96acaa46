// Checks embedding_bag's arguments, and turns them into a Pooling for a back end.
#include "gridwarp/embedding_bag.h"

#include <algorithm>
#include <cmath>

#include "api/bag_checks.h"
#include "cpu/embedding_bag.h"

namespace gridwarp {
namespace {

// The caller's own array, and not the copy that a device may have.
Sequence on_host(const Argument& argument) {
  Sequence sequence = as_sequence(argument);
  sequence.data = plain_address(argument);
  return sequence;
}

Dims output_shape(const Checker& check, const Dims& weight, const Bags& bags,
                  const EmbeddingBagOptions& options) {
  const Dims& indices = bags.indices.shape;
  const std::int64_t columns = table_shape(check, "weight", weight, options.bits)[1];
  if (indices.size() != 1 && indices.size() != 2) {
    check.fail("input has shape ", indices, ", expected indices with 1 or 2 axes");
  }
  if (indices.size() == 2 && bags.offsets) {
    check.fail("input has shape ", indices,
               ", whose rows are the bags, so there can be no offsets");
  }
  if (indices.size() == 1 && !bags.offsets)
    check.fail("input has shape ", indices, ", so it needs offsets");
  Dims shape{indices[0], columns};
  if (bags.offsets) {
    const Dims& offsets = bags.offsets->shape;
    if (offsets.size() != 1) check.fail("offsets has shape ", offsets, ", expected 1 axis");
    if (options.include_last_offset && offsets[0] == 0) {
      check.fail("offsets is empty, but include_last_offset needs at least one");
    }
    shape[0] = offsets[0] - (options.include_last_offset ? 1 : 0);
  }
  check.element_count("the output", shape);
  return shape;
}

void check_rows(const Checker& check, std::string_view what, const Sequence& indices,
                std::int64_t count, std::int64_t rows, const Context& context) {
  const cpu::IndexRange range{count, rows};
  if (cpu::are_in_range(indices, {&range, 1}, cpu::Threads(context))) return;
  indices.for_each_integer(count, [&](std::int64_t at, std::int64_t index) {
    if (index < 0 || index >= rows) {
      check.fail<IndexError>(what, ' ', at, " is ", index, ", but weight has ", rows, " rows");
    }
  });
}

std::int64_t count_used_rows(const Pooling& pooling) {
  std::vector<std::int64_t> rows;
  pooling.indices.for_each_integer(pooling.start_of(pooling.bags),
                                   [&](std::int64_t, std::int64_t row) {
                                     if (row != pooling.padding) rows.push_back(row);
                                   });
  std::ranges::sort(rows);
  return std::unique(rows.begin(), rows.end()) - rows.begin();
}

// The arguments that all three operators share.
class BagCall {
 public:
  BagCall(std::string_view name, const ConstView& weight_view, const Bags& bags,
          const EmbeddingBagOptions& options, const Context& context, std::size_t* measured,
          Access table_access = Access::read)
      : route(context, weight_view.device, measured),
        check(name, &route),
        weight(check.input("weight", weight_view, table_access)),
        context_(context) {
    const Argument indices = check.input("input", bags.indices);
    shape = output_shape(check, weight.shape, bags, options);
    dtype = table_type(check, "weight", weight.dtype, options.bits);
    if (options.bits != 0) require_cpu(check, route, "read a quantized table");
    require_integers(check, "input", indices.dtype);
    pooling = {.mode = options.mode,
               .rows = weight.shape[0],
               .columns = shape[1],
               .bags = shape[0],
               .table = as_matrix(weight),
               .indices = as_sequence(indices),
               .scale_grad_by_freq = options.scale_grad_by_freq,
               .bits = options.bits};
    require_sortable(check, "weight", pooling.rows, indices.elements);
    read_options(options);
    if (bags.per_sample_weights) {
      pooling.weights = read_sample_weights(check, *bags.per_sample_weights, indices.shape,
                                            pooling.mode, "weight", dtype);
    }
    on_host_ = pooling;
    on_host_.indices = on_host(indices);
    if (bags.offsets) {
      const Argument offsets = check.input("offsets", *bags.offsets);
      require_integers(check, "offsets", offsets.dtype);
      pooling.offsets = as_sequence(offsets);
      on_host_.offsets = on_host(offsets);
    }
    if (!can_read()) return;
    if (on_host_.offsets) check_offsets(check, *on_host_.offsets, indices.elements);
    check_rows(check, "index", on_host_.indices, on_host_.start_of(pooling.bags), pooling.rows,
               context);
  }

  Sequence read_winners(const ConstView& max_indices) {
    const Argument argument = check.input("max_indices", max_indices);
    check.require_shape(argument, shape);
    require_integers(check, "max_indices", argument.dtype);
    // An empty bag has 0 even in a table with no rows.
    if (can_read() && pooling.rows > 0) {
      check_rows(check, "element of max_indices", on_host(argument), argument.elements,
                 pooling.rows, context_);
    }
    return as_sequence(argument);
  }

  // The CPU asks for the arrays once it has counted the rows. A device needs them beforehand.
  std::function<SparseGradient(std::int64_t)> sparse_outputs(
      const std::function<SparseRows(std::int64_t)>& make) {
    if (route.runs_on_cpu())
      return [&](std::int64_t count) { return check_sparse(make(count), count); };
    SparseGradient outputs{.values = {.dtype = weight.dtype}};
    if (!route.is_measuring()) {
      const std::int64_t count =
          can_read() ? count_used_rows(on_host_) : std::min(pooling.indices.size, pooling.rows);
      outputs = check_sparse(make(count), count);
    }
    return [outputs](std::int64_t) { return outputs; };
  }

  Route route;
  Checker check;
  Argument weight;
  Dims shape;
  DType dtype;  // of the output
  Pooling pooling;

 private:
  // Whether the indices can be checked here. A device checks its own.
  [[nodiscard]] bool can_read() const {
    return route.home().kind == DeviceKind::cpu && !route.is_measuring();
  }

  SparseGradient check_sparse(const SparseRows& sparse, std::int64_t count) {
    if (!sparse.used && !can_read()) check.fail("a sparse gradient on a device needs `used`");
    return sparse_gradient(check, sparse, count, weight.shape, dtype);
  }

  void read_options(const EmbeddingBagOptions& options) {
    check_mode(check, options.mode);
    if (options.mode == BagMode::max && options.scale_grad_by_freq) {
      check.fail("scale_grad_by_freq cannot be used with mode 'max'");
    }
    if (!options.padding_idx) return;
    const std::int64_t padding = *options.padding_idx;
    if (padding < -pooling.rows || padding >= pooling.rows) {
      check.fail("padding_idx is ", padding, ", but weight has ", pooling.rows, " rows");
    }
    pooling.padding = padding < 0 ? padding + pooling.rows : padding;
  }

  const Context& context_;
  Pooling on_host_;
};

void forward(const ConstView& weight, const Bags& bags, const EmbeddingBagOutputs& outputs,
             const EmbeddingBagOptions& options, const Context& context, std::size_t* measured) {
  BagCall call("embedding_bag", weight, bags, options, context, measured);
  const Pooling& pooling = call.pooling;
  const std::int64_t indices = pooling.indices.size;
  PoolingOutputs checked;
  if (outputs.output) {
    checked.output =
        as_matrix(call.check.output("output", *outputs.output, call.shape, call.dtype));
  }
  if (outputs.offset2bag) {
    checked.offset2bag =
        integer_output(call.check, "offset2bag", *outputs.offset2bag, {indices}, pooling.bags - 1);
  }
  if (outputs.bag_size) {
    checked.bag_size =
        integer_output(call.check, "bag_size", *outputs.bag_size, {pooling.bags}, indices);
  }
  if (outputs.max_indices) {
    if (pooling.mode != BagMode::max) call.check.fail("max_indices needs mode 'max'");
    checked.max_indices = integer_output(call.check, "max_indices", *outputs.max_indices,
                                         call.shape, pooling.rows - 1);
  }
  call.route.run([&](Backend& backend) { backend.pool(pooling, checked); });
}

void backward(const ConstView& grad_output, const ConstView& weight, const Bags& bags,
              const std::optional<ConstView>& max_indices, const EmbeddingBagGradients& gradients,
              const EmbeddingBagOptions& options, const Context& context, std::size_t* measured) {
  BagCall call("embedding_bag_backward", weight, bags, options, context, measured);
  Checker& check = call.check;
  const Pooling& pooling = call.pooling;
  const Argument upstream = check.input("grad_output", grad_output);
  check.require_shape(upstream, call.shape);
  check.require_type(upstream, call.dtype);

  std::optional<Sequence> winners;
  if (max_indices && pooling.mode == BagMode::max) winners = call.read_winners(*max_indices);

  if (options.bits != 0 && (gradients.weight || gradients.sparse_weight))
    check.fail("weight is quantized, and so has no gradient");
  PoolingGradients checked;
  if (gradients.weight) {
    if (gradients.sparse_weight) check.fail("gradients has both weight and sparse_weight");
    checked.table =
        as_matrix(check.output("grad_weight", *gradients.weight, weight.shape, weight.dtype));
  }
  if (gradients.per_sample_weights)
    checked.weights = sample_weight_gradient(check, *gradients.per_sample_weights, bags);
  if (gradients.sparse_weight) checked.sparse_table = call.sparse_outputs(gradients.sparse_weight);
  if (!checked.table && !checked.sparse_table && !checked.weights) return;
  call.route.run([&](Backend& backend) {
    backend.pool_backward(pooling, as_matrix(upstream), winners, checked);
  });
}

void renorm(const View& weight, const Bags& bags, double max_norm, double norm_type,
            const EmbeddingBagOptions& options, const Context& context, std::size_t* measured) {
  BagCall call("embedding_bag_renorm", weight, bags, options, context, measured, Access::update);
  if (options.bits != 0) call.check.fail("weight is quantized, and so cannot have a max_norm");
  call.check.require_writable(call.weight);
  if (!(max_norm >= 0)) call.check.fail("max_norm is ", max_norm, ", expected 0 or more");
  if (std::isnan(norm_type)) call.check.fail("norm_type is ", norm_type);
  call.route.run([&](Backend& backend) { backend.renorm(call.pooling, max_norm, norm_type); });
}

}  // namespace

Dims embedding_bag_output_shape(const ConstView& weight, const Bags& bags,
                                const EmbeddingBagOptions& options) {
  return output_shape(Checker("embedding_bag"), weight.shape, bags, options);
}

void embedding_bag(const ConstView& weight, const Bags& bags, const EmbeddingBagOutputs& outputs,
                   const EmbeddingBagOptions& options, const Context& context) {
  forward(weight, bags, outputs, options, context, nullptr);
}

void embedding_bag_backward(const ConstView& grad_output, const ConstView& weight, const Bags& bags,
                            const std::optional<ConstView>& max_indices,
                            const EmbeddingBagGradients& gradients,
                            const EmbeddingBagOptions& options, const Context& context) {
  backward(grad_output, weight, bags, max_indices, gradients, options, context, nullptr);
}

void embedding_bag_renorm(const View& weight, const Bags& bags, double max_norm, double norm_type,
                          const EmbeddingBagOptions& options, const Context& context) {
  renorm(weight, bags, max_norm, norm_type, options, context, nullptr);
}

std::size_t embedding_bag_scratch_bytes(const ConstView& weight, const Bags& bags,
                                        const EmbeddingBagOutputs& outputs,
                                        const EmbeddingBagOptions& options,
                                        const Context& context) {
  std::size_t bytes = 0;
  forward(weight, bags, outputs, options, context, &bytes);
  return bytes;
}

std::size_t embedding_bag_backward_scratch_bytes(const ConstView& grad_output,
                                                 const ConstView& weight, const Bags& bags,
                                                 const std::optional<ConstView>& max_indices,
                                                 const EmbeddingBagGradients& gradients,
                                                 const EmbeddingBagOptions& options,
                                                 const Context& context) {
  std::size_t bytes = 0;
  backward(grad_output, weight, bags, max_indices, gradients, options, context, &bytes);
  return bytes;
}

std::size_t embedding_bag_renorm_scratch_bytes(const View& weight, const Bags& bags,
                                               double max_norm, double norm_type,
                                               const EmbeddingBagOptions& options,
                                               const Context& context) {
  std::size_t bytes = 0;
  renorm(weight, bags, max_norm, norm_type, options, context, &bytes);
  return bytes;
}

}  // namespace gridwarp
