// Checks embedding_bags' arguments, and hands them to the CPU.
#include "gridwarp/embedding_bags.h"

#include <cmath>
#include <forward_list>
#include <string>

#include "api/bag_checks.h"
#include "cpu/embedding_bag.h"

namespace gridwarp {
namespace {

constexpr std::string_view kTablesOperator = "embedding_bags";

// Each table's name in messages.
std::vector<std::string> names_of(const Checker& check, std::span<const Table> tables) {
  if (tables.empty()) check.fail("there are no tables");
  std::vector<std::string> names(tables.size(), "table ");
  for (std::size_t index = 0; index < names.size(); ++index) names[index] += std::to_string(index);
  return names;
}

Dims joined_shape(const Checker& check, std::span<const Table> tables,
                  std::span<const std::string> names, const Bags& bags) {
  if (bags.indices.shape.size() != 1)
    check.fail("input has shape ", bags.indices.shape, ", expected indices with 1 axis");
  if (!bags.offsets) check.fail("there are no offsets");
  const Dims& offsets = bags.offsets->shape;
  const std::int64_t count = std::ssize(tables);
  if (offsets.size() != 1 || offsets[0] < 1 || (offsets[0] - 1) % count != 0) {
    check.fail("offsets has shape ", offsets, ", expected ", count,
               " * B + 1 entries for B bags in each of ", count, " tables");
  }
  Dims shape{(offsets[0] - 1) / count, 0};
  for (std::size_t index = 0; index < tables.size(); ++index) {
    const auto& [weight, bits] = tables[index];
    check.element_count(names[index], weight.shape);
    shape[1] += table_shape(check, names[index], weight.shape, bits)[1];
    check.element_count("the output", shape);
  }
  return shape;
}

DType joined_type(const Checker& check, std::span<const Table> tables,
                  std::span<const std::string> names) {
  const auto type_of = [&](std::size_t index) {
    return table_type(check, names[index], tables[index].weight.dtype, tables[index].bits);
  };
  const DType first = type_of(0);
  DType joined = first;
  for (std::size_t index = 1; index < tables.size(); ++index) {
    const DType dtype = type_of(index);
    if (dtype == first) continue;
    if (dtype == DType::float64 || first == DType::float64) {
      check.fail<TypeError>(names[index], " has type ", dtype, " and table 0 has type ", first,
                            ", but float64 mixes with no other");
    }
    joined = DType::float32;
  }
  return joined;
}

// The arguments that forward and backward share.
class TablesCall {
 public:
  TablesCall(std::string_view name, std::span<const Table> given, const Bags& bags,
             const EmbeddingBagsOptions& options, const Context& context)
      : route(context, given.empty() ? Device{} : given[0].weight.device, nullptr),
        check(name, &route),
        names(names_of(check, given)),
        shape(joined_shape(check, given, names, bags)),
        dtype(joined_type(check, given, names)) {
    require_cpu(check, route, "pool many tables in one call");
    check_mode(check, options.mode);
    read_bags(bags, options.mode);
    tables.reserve(given.size());
    std::int64_t first_column = 0;
    for (const auto& [weight, bits] : given) {
      const std::string& table = names[tables.size()];
      const Dims size = table_shape(check, table, weight.shape, bits);
      require_sortable(check, table, size[0], pooling.indices.size);
      tables.push_back(
          {as_matrix(check.input(table, weight)), size[0], size[1], bits, first_column});
      first_column += size[1];
    }
    check_indices(context);
  }

  cpu::GradientTarget read_target(std::size_t index, const TableGradient& gradient) {
    const std::string& name = names[index];
    const cpu::PooledTable& table = tables[index];
    const int count = static_cast<int>(gradient.weight.has_value()) +
                      static_cast<int>(static_cast<bool>(gradient.sparse_weight)) +
                      static_cast<int>(gradient.update.has_value());
    if (count > 1) check.fail(name, " has more than one of weight, sparse_weight and update");
    if (count > 0 && table.bits != 0) check.fail(name, " is quantized, and so has no gradient");

    const Dims size{table.rows, table.columns};
    const DType stored = table.matrix.dtype;
    cpu::GradientTarget target;
    if (gradient.weight) {
      target.dense =
          as_matrix(check.output(keep("the gradient of " + name), *gradient.weight, size, stored));
    }
    if (gradient.sparse_weight) {
      target.sparse = [=, this, &gradient](std::int64_t rows) {
        return sparse_gradient(check, gradient.sparse_weight(rows), rows, size, stored);
      };
    }
    if (gradient.update) target.update = read_update(name, *gradient.update, size, stored);
    return target;
  }

  Route route;
  Checker check;
  std::vector<std::string> names;
  Dims shape;
  DType dtype;
  Pooling pooling;
  std::vector<cpu::PooledTable> tables;

 private:
  void read_bags(const Bags& bags, BagMode mode) {
    const Argument indices = check.input("input", bags.indices);
    const Argument offsets = check.input("offsets", bags.offsets.value_or(ConstView{}));
    require_integers(check, "input", indices.dtype);
    require_integers(check, "offsets", offsets.dtype);
    pooling = {.mode = mode,
               .bags = offsets.elements - 1,
               .indices = as_sequence(indices),
               .offsets = as_sequence(offsets)};
    if (bags.per_sample_weights) {
      pooling.weights = read_sample_weights(check, *bags.per_sample_weights, indices.shape, mode,
                                            "the output", dtype);
    }
    check_offsets(check, as_sequence(offsets), indices.elements);
  }

  void check_indices(const Context& context) const {
    std::vector<cpu::IndexRange> ranges;
    ranges.reserve(tables.size());
    for (const cpu::PooledTable& table : tables)
      ranges.push_back({pooling.start_of((std::ssize(ranges) + 1) * shape[0]), table.rows});
    if (cpu::are_in_range(pooling.indices, ranges, cpu::Threads(context))) return;
    std::size_t table = 0;
    pooling.indices.for_each_integer(ranges.back().end, [&](std::int64_t at, std::int64_t index) {
      while (at >= ranges[table].end) ++table;
      if (index < 0 || index >= ranges[table].rows) {
        check.fail<IndexError>("index ", at, " is ", index, ", but table ", table, " has ",
                               ranges[table].rows, " rows");
      }
    });
  }

  cpu::Update read_update(const std::string& name, const TableUpdate& update, const Dims& size,
                          DType stored) {
    if (update.optimizer > Optimizer::rowwise_adagrad)
      check.fail("unknown optimizer ", static_cast<int>(update.optimizer));
    for (const auto& [option, value] : {std::pair("lr", update.lr), std::pair("eps", update.eps)}) {
      if (!std::isfinite(value) || value < 0)
        check.fail(option, " is ", value, ", expected a finite number that is 0 or more");
    }
    const bool needs_state = update.optimizer != Optimizer::sgd;
    if (update.state.has_value() != needs_state) {
      check.fail("the optimizer of ", name, " is ", name_of(update.optimizer), ", which ",
                 needs_state ? "needs a" : "has no", " state");
    }
    // Under the table's own name, it may overlap that table but no other.
    cpu::Update checked{update.optimizer, update.lr, update.eps,
                        as_matrix(check.output(name, update.weight, size, stored))};
    if (update.state) {
      const Dims state_size = update.optimizer == Optimizer::adagrad ? size : Dims{size[0]};
      const Argument state = check.output(keep("the state of " + name), *update.state, state_size,
                                          update.state->dtype);
      require_type_beside(check, state, name, stored);
      checked.state = as_matrix(state);
    }
    return checked;
  }

  // The checker refers to a name until the end of the call.
  std::string_view keep(std::string name) { return more_names_.emplace_front(std::move(name)); }

  std::forward_list<std::string> more_names_;
};

}  // namespace

Dims embedding_bags_output_shape(std::span<const Table> tables, const Bags& bags) {
  const Checker check(kTablesOperator);
  return joined_shape(check, tables, names_of(check, tables), bags);
}

DType embedding_bags_output_type(std::span<const Table> tables) {
  const Checker check(kTablesOperator);
  return joined_type(check, tables, names_of(check, tables));
}

void embedding_bags(std::span<const Table> tables, const Bags& bags, const View& output,
                    const EmbeddingBagsOptions& options, const Context& context) {
  TablesCall call(kTablesOperator, tables, bags, options, context);
  const Matrix target = as_matrix(call.check.output("output", output, call.shape, call.dtype));
  cpu::embedding_bags(call.pooling, call.tables, {target}, cpu::machine_for(context));
}

void embedding_bags_backward(const ConstView& grad_output, std::span<const Table> tables,
                             const Bags& bags, const EmbeddingBagsGradients& gradients,
                             const EmbeddingBagsOptions& options, const Context& context) {
  TablesCall call("embedding_bags_backward", tables, bags, options, context);
  Checker& check = call.check;
  const Argument upstream = check.input("grad_output", grad_output);
  check.require_shape(upstream, call.shape);
  check.require_type(upstream, call.dtype);
  if (!gradients.tables.empty() && gradients.tables.size() != tables.size())
    check.fail("there are ", tables.size(), " tables but ", gradients.tables.size(), " gradients");

  std::vector<cpu::GradientTarget> targets(tables.size());
  for (std::size_t index = 0; index < gradients.tables.size(); ++index)
    targets[index] = call.read_target(index, gradients.tables[index]);
  std::optional<Sequence> grad_weights;
  if (gradients.per_sample_weights)
    grad_weights = sample_weight_gradient(check, *gradients.per_sample_weights, bags);
  cpu::embedding_bags_backward(call.pooling, call.tables, as_matrix(upstream), std::nullopt,
                               targets, grad_weights, cpu::machine_for(context));
}

}  // namespace gridwarp
