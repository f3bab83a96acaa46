// Quantized tables, and many tables in one call. Options are (mode, bits of each table, sparse).
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "arrays.h"
#include "bindings.h"
#include "sparse_arrays.h"

namespace gridwarp::python {
namespace {

// `describe` turns an item of `items` into a view.
template <class Describe>
std::vector<Table> read_tables(const nb::tuple& items, const nb::tuple& fields,
                               const Describe& describe) {
  const auto bits = nb::cast<nb::tuple>(fields[1]);
  if (items.empty()) throw ArgumentError("embedding_bags: there are no tables");
  if (bits.size() != items.size()) throw ArgumentError("embedding_bags: each table needs its bits");
  std::vector<Table> tables;
  tables.reserve(items.size());
  for (const nb::handle item : items)
    tables.push_back({describe(item), nb::cast<int>(bits[tables.size()])});
  return tables;
}

struct TablesArguments {
  TablesArguments(const nb::tuple& weights, const nb::tuple& arrays, const nb::tuple& fields)
      : place(weights.empty() ? arrays[0] : weights[0], nb::none()),
        tables(read_tables(weights, fields,
                           [&](nb::handle weight) { return place.input("a table", weight); })),
        bags(read_bags(arrays, place)),
        options{parse_bag_mode(nb::cast<std::string_view>(fields[0]))},
        shape(embedding_bags_output_shape(tables, bags)) {}

  Place place;
  std::vector<Table> tables;
  Bags bags;
  EmbeddingBagsOptions options;
  Dims shape;
};

nb::tuple tables_output_shape(const nb::tuple& shapes, nb::handle indices, nb::handle offsets,
                              const nb::tuple& fields) {
  const auto describe = [](nb::handle shape) { return ConstView{.shape = to_dims(shape)}; };
  return to_tuple(embedding_bags_output_shape(read_tables(shapes, fields, describe),
                                              {describe(indices), describe(offsets)}));
}

// `step` is (optimizer, lr, eps, the state of each table).
TableUpdate read_update(const Place& place, nb::handle weight, const nb::tuple& step,
                        std::size_t index) {
  TableUpdate update{.weight = place.output("a table that is updated", weight, false),
                     .optimizer = parse_optimizer(nb::cast<std::string_view>(step[0])),
                     .lr = nb::cast<double>(step[1]),
                     .eps = nb::cast<double>(step[2])};
  const nb::object state = step[3][index];
  if (!state.is_none()) update.state = place.output("an optimizer's state", state, false);
  return update;
}

// Returns a list of the tables' gradients, and that of the per-sample weights. With a `step`, the
// tables in `needs` are updated instead.
nb::tuple tables_backward(nb::handle grad_output, const nb::tuple& weights, const nb::tuple& arrays,
                          const nb::tuple& fields, const std::vector<bool>& needs,
                          bool need_sample_weights, nb::handle step) {
  TablesArguments call(weights, arrays, fields);
  Place& place = call.place;
  const ConstView upstream = place.input("grad_output", grad_output);
  const bool is_sparse = nb::cast<bool>(fields[2]);
  std::vector<TableGradient> each(weights.size());
  std::vector<SparseArrays> sparse(weights.size());
  nb::list results;
  for (std::size_t index = 0; index < weights.size(); ++index) {
    const nb::handle weight = weights[index];
    const Dims& shape = call.tables[index].weight.shape;
    results.append(nb::none());
    if (!needs.at(index)) continue;
    if (!step.is_none()) {
      each[index].update = read_update(place, weight, nb::cast<nb::tuple>(step), index);
    } else if (is_sparse) {
      each[index].sparse_weight = sparse[index].maker(place, weight, shape[1]);
    } else {
      results[index] = new_array(weight, shape);
      each[index].weight = place.output("a gradient", results[index]);
    }
  }
  const nb::object to_sample_weights =
      need_sample_weights && call.bags.per_sample_weights
          ? new_array(arrays[2], call.bags.per_sample_weights->shape)
          : nb::none();
  const EmbeddingBagsGradients gradients{
      each, place.optional_output("grad_per_sample_weights", to_sample_weights)};
  place.run([&](const Context& context) {
    embedding_bags_backward(upstream, call.tables, call.bags, gradients, call.options, context);
  });
  for (std::size_t index = 0; index < weights.size(); ++index) {
    if (each[index].sparse_weight) results[index] = sparse[index].rows_and_values();
  }
  return nb::make_tuple(results, to_sample_weights);
}

// Scattered reads of a table wait less for the translation of their addresses if it is on huge
// pages. Moving it there copies it, so this is for a table that will be used many times.
void move_to_huge_pages([[maybe_unused]] std::uintptr_t address,
                        [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  constexpr std::uintptr_t kHugePage = 2 << 20;
  constexpr int kCollapse = 25;  // MADV_COLLAPSE, which Linux has from 6.1 on
  const std::uintptr_t first = (address + kHugePage - 1) / kHugePage * kHugePage;
  const std::uintptr_t end = (address + bytes) / kHugePage * kHugePage;
  const Unlocked unlocked;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, kCollapse);
#endif
}

// Serves quantize() and dequantize().
template <auto kShapeOf, auto kConvert, DType kResultType>
nb::object convert_table(nb::handle array, int bits) {
  Place place(array, nb::none());
  const ConstView source = place.input("the table", array);
  nb::object result = new_array(array, kShapeOf(source.shape, bits), kResultType);
  const View target = place.output("the result", result);
  place.run([&](const Context& context) { kConvert(source, bits, target, context); });
  return result;
}

}  // namespace

nb::object tables_forward(const nb::tuple& weights, const nb::tuple& arrays,
                          const nb::tuple& fields) {
  TablesArguments call(weights, arrays, fields);
  const DType dtype = embedding_bags_output_type(call.tables);
  // NumPy knows bfloat16 only from an array that has it.
  const bool is_like_first = dtype == call.tables[0].weight.dtype;
  nb::object result =
      new_array(weights[0], call.shape, is_like_first ? std::nullopt : std::optional(dtype));
  const View output = call.place.output("output", result);
  call.place.run([&](const Context& context) {
    embedding_bags(call.tables, call.bags, output, call.options, context);
  });
  return result;
}

void bind_tables(nb::module_& module) {
  const nb::arg any;
  module.def("quantize", convert_table<quantized_shape, quantize, DType::uint8>);
  module.def("dequantize", convert_table<dequantized_shape, dequantize, DType::float32>);
  module.def("dequantized_shape", [](nb::handle shape, int bits) {
    return to_tuple(dequantized_shape(to_dims(shape), bits));
  });
  module.def("move_to_huge_pages", move_to_huge_pages);
  module.def("check_optimizer", [](std::string_view name) { parse_optimizer(name); });
  module.def("embedding_bags_shape", tables_output_shape);
  module.def("embedding_bags", tables_forward);
  module.def("embedding_bags_backward", tables_backward, any, any, any, any, any, any,
             nb::arg().none());
}

}  // namespace gridwarp::python
