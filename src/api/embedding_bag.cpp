// Checks embedding_bag's arguments, and turns them into a Pooling for a back end.
#include "gridwarp/embedding_bag.h"

#include <bit>
#include <cmath>
#include <limits>

#include "api/checks.h"
#include "core/bags.h"
#include "cpu/embedding_bag.h"

namespace gridwarp {
namespace {

Sequence as_sequence(const Argument& argument) {
  Sequence sequence{argument.bytes(), argument.dtype, argument.elements};
  for (int axis = 0; axis < argument.shape.size(); ++axis) {
    sequence.axes.append(argument.shape[axis], argument.strides[axis]);
  }
  return sequence;
}

Matrix as_matrix(const Argument& argument) {
  return {argument.bytes(), argument.dtype, size_of(argument.dtype), argument.strides[0],
          argument.shape[1] == 1 ? 1 : argument.strides[1]};
}

Dims output_shape(const Checker& check, const Dims& weight, const Bags& bags,
                  const EmbeddingBagOptions& options) {
  const Dims& indices = bags.indices.shape;
  if (weight.size() != 2) check.fail("weight has shape ", weight, ", expected 2 axes");
  if (indices.size() != 1 && indices.size() != 2) {
    check.fail("input has shape ", indices, ", expected indices with 1 or 2 axes");
  }
  if (indices.size() == 2 && bags.offsets) {
    check.fail("input has shape ", indices,
               ", whose rows are the bags, so there can be no offsets");
  }
  if (indices.size() == 1 && !bags.offsets)
    check.fail("input has shape ", indices, ", so it needs offsets");
  Dims shape{indices[0], weight[1]};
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

void require_integers(const Checker& check, std::string_view name, DType dtype) {
  if (dtype != DType::int32 && dtype != DType::int64) {
    check.fail<TypeError>(name, " has type ", dtype, ", expected int32 or int64");
  }
}

void check_offsets(const Checker& check, const Sequence& offsets, std::int64_t indices) {
  std::int64_t previous = 0;
  offsets.for_each_integer(offsets.size, [&](std::int64_t at, std::int64_t offset) {
    if (at == 0 && offset != 0) check.fail<IndexError>("offset 0 is ", offset, ", expected 0");
    if (offset < previous) {
      check.fail<IndexError>("offset ", at, " is ", offset, ", less than the ", previous,
                             " before it");
    }
    if (offset > indices) {
      check.fail<IndexError>("offset ", at, " is ", offset, ", beyond the ", indices, " indices");
    }
    previous = offset;
  });
}

void check_rows(const Checker& check, std::string_view what, const Sequence& indices,
                std::int64_t count, std::int64_t rows, const Context& context) {
  if (cpu::all_below(indices, count, rows, cpu::Threads(context))) return;
  indices.for_each_integer(count, [&](std::int64_t at, std::int64_t index) {
    if (index < 0 || index >= rows) {
      check.fail<IndexError>(what, ' ', at, " is ", index, ", but weight has ", rows, " rows");
    }
  });
}

// The arguments that all three operators share.
class Call {
 public:
  Call(std::string_view name, const ConstView& weight_view, const Bags& bags,
       const EmbeddingBagOptions& options, const Context& context)
      : check(name), weight(check.input("weight", weight_view)) {
    const Argument indices = check.input("input", bags.indices);
    shape = output_shape(check, weight.shape, bags, options);
    check.require_floating(weight);
    require_integers(check, "input", indices.dtype);
    pooling = {.mode = options.mode,
               .rows = weight.shape[0],
               .columns = shape[1],
               .bags = shape[0],
               .table = as_matrix(weight),
               .indices = as_sequence(indices),
               .scale_grad_by_freq = options.scale_grad_by_freq};
    // Backward sorts by a key that holds both a row and a position.
    const auto width = [](std::uint64_t count) { return std::bit_width(count); };
    if (width(pooling.rows) + width(indices.elements) > 64) {
      check.fail("weight has ", pooling.rows, " rows and input has ", indices.elements,
                 " indices, which overflows");
    }
    read_options(options);
    if (bags.per_sample_weights) read_weights(*bags.per_sample_weights, indices.shape);
    if (bags.offsets) {
      pooling.offsets = as_sequence(check.input("offsets", *bags.offsets));
      require_integers(check, "offsets", bags.offsets->dtype);
      check_offsets(check, *pooling.offsets, indices.elements);
    }
    check_rows(check, "index", pooling.indices, pooling.start_of(pooling.bags), pooling.rows,
               context);
  }

  // An output of integers, none of which is above `largest`.
  Sequence integer_output(std::string_view name, const View& view, const Dims& dims,
                          std::int64_t largest) {
    require_integers(check, name, view.dtype);
    if (view.dtype == DType::int32 && largest > std::numeric_limits<std::int32_t>::max()) {
      check.fail<TypeError>(name, " has type int32, which cannot hold ", largest);
    }
    return as_sequence(check.output(name, view, dims, view.dtype));
  }

  Checker check;
  Argument weight;
  Dims shape;
  Pooling pooling;

 private:
  void read_options(const EmbeddingBagOptions& options) {
    if (options.mode > BagMode::max) check.fail("unknown mode ", static_cast<int>(options.mode));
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

  void read_weights(const ConstView& view, const Dims& index_shape) {
    const Argument weights = check.input("per_sample_weights", view);
    if (pooling.mode == BagMode::max)
      check.fail("per_sample_weights cannot be used with mode 'max'");
    check.require_shape(weights, index_shape);
    if (weights.dtype != weight.dtype &&
        (weights.dtype != DType::float32 || size_of(weight.dtype) != 2)) {
      check.fail<TypeError>("per_sample_weights has type ", weights.dtype, " but weight has type ",
                            weight.dtype);
    }
    pooling.weights = as_sequence(weights);
  }
};

}  // namespace

Dims embedding_bag_output_shape(const ConstView& weight, const Bags& bags,
                                const EmbeddingBagOptions& options) {
  return output_shape(Checker("embedding_bag"), weight.shape, bags, options);
}

void embedding_bag(const ConstView& weight, const Bags& bags, const EmbeddingBagOutputs& outputs,
                   const EmbeddingBagOptions& options, const Context& context) {
  Call call("embedding_bag", weight, bags, options, context);
  const Pooling& pooling = call.pooling;
  const std::int64_t indices = pooling.indices.size;
  PoolingOutputs checked;
  if (outputs.output) {
    checked.output =
        as_matrix(call.check.output("output", *outputs.output, call.shape, weight.dtype));
  }
  if (outputs.offset2bag) {
    checked.offset2bag =
        call.integer_output("offset2bag", *outputs.offset2bag, {indices}, pooling.bags - 1);
  }
  if (outputs.bag_size) {
    checked.bag_size = call.integer_output("bag_size", *outputs.bag_size, {pooling.bags}, indices);
  }
  if (outputs.max_indices) {
    if (pooling.mode != BagMode::max) call.check.fail("max_indices needs mode 'max'");
    checked.max_indices =
        call.integer_output("max_indices", *outputs.max_indices, call.shape, pooling.rows - 1);
  }
  cpu::embedding_bag(pooling, checked, cpu::machine_for(context));
}

void embedding_bag_backward(const ConstView& grad_output, const ConstView& weight, const Bags& bags,
                            const std::optional<ConstView>& max_indices,
                            const EmbeddingBagGradients& gradients,
                            const EmbeddingBagOptions& options, const Context& context) {
  Call call("embedding_bag_backward", weight, bags, options, context);
  Checker& check = call.check;
  const Pooling& pooling = call.pooling;
  const Argument upstream = check.input("grad_output", grad_output);
  check.require_shape(upstream, call.shape);
  check.require_type(upstream, weight.dtype);

  std::optional<Sequence> winners;
  if (max_indices && pooling.mode == BagMode::max) {
    const Argument argument = check.input("max_indices", *max_indices);
    check.require_shape(argument, call.shape);
    require_integers(check, "max_indices", argument.dtype);
    winners = as_sequence(argument);
    // An empty bag has 0 even in a table with no rows.
    check_rows(check, "element of max_indices", *winners, pooling.rows > 0 ? winners->size : 0,
               pooling.rows, context);
  }

  PoolingGradients checked;
  if (gradients.weight) {
    if (gradients.sparse_weight) check.fail("gradients has both weight and sparse_weight");
    checked.table =
        as_matrix(check.output("grad_weight", *gradients.weight, weight.shape, weight.dtype));
  }
  if (gradients.per_sample_weights) {
    if (!bags.per_sample_weights) check.fail("there are no per_sample_weights to have a gradient");
    checked.weights =
        as_sequence(check.output("grad_per_sample_weights", *gradients.per_sample_weights,
                                 bags.indices.shape, bags.per_sample_weights->dtype));
  }
  if (gradients.sparse_weight) {
    checked.sparse_table = [&](std::int64_t count) {
      const SparseRows sparse = gradients.sparse_weight(count);
      return SparseGradient{
          call.integer_output("rows", sparse.rows, {count}, pooling.rows - 1),
          as_matrix(check.output("values", sparse.values, {count, pooling.columns}, weight.dtype))};
    };
  }
  cpu::embedding_bag_backward(pooling, as_matrix(upstream), winners, checked,
                              cpu::machine_for(context));
}

void embedding_bag_renorm(const View& weight, const Bags& bags, double max_norm, double norm_type,
                          const EmbeddingBagOptions& options, const Context& context) {
  Call call("embedding_bag_renorm", weight, bags, options, context);
  call.check.require_writable(call.weight);
  if (!(max_norm >= 0)) call.check.fail("max_norm is ", max_norm, ", expected 0 or more");
  if (std::isnan(norm_type)) call.check.fail("norm_type is ", norm_type);
  cpu::renorm(call.pooling, max_norm, norm_type, cpu::Threads(context));
}

}  // namespace gridwarp
