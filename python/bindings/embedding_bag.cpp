#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "bindings.h"
#include "sparse_arrays.h"

namespace gridwarp::python {

Bags read_bags(const nb::tuple& arrays, const Place& place) {
  return {place.input("input", arrays[0]), place.optional_input("offsets", arrays[1]),
          place.optional_input("per_sample_weights", arrays[2])};
}

EmbeddingBagOptions read_bag_options(const nb::tuple& fields) {
  return {parse_bag_mode(nb::cast<std::string_view>(fields[0])), nb::cast<bool>(fields[1]),
          nb::cast<std::optional<std::int64_t>>(fields[2]), nb::cast<bool>(fields[3]),
          nb::cast<int>(fields[5])};
}

nb::tuple bag_forward(nb::handle weight, const nb::tuple& arrays, const nb::tuple& fields,
                      bool need_sizes, bool need_winners) {
  Place place(weight, device_in(fields));
  place.watch_indices();
  const ConstView table = place.input("weight", weight);
  const Bags bags = read_bags(arrays, place);
  const EmbeddingBagOptions options = read_bag_options(fields);
  const Dims shape = embedding_bag_output_shape(table, bags, options);
  const auto integers = [&](bool is_needed, const Dims& dims) {
    return is_needed ? new_array(arrays[0], dims) : nb::none();
  };
  const Dims& indices = bags.indices.shape;
  nb::tuple results = nb::make_tuple(
      new_array(weight, shape, options.bits == 0 ? std::nullopt : std::optional(DType::float32)),
      integers(need_sizes, {indices.size() == 1 ? indices[0] : indices[0] * indices[1]}),
      integers(need_sizes, {shape[0]}),
      integers(need_winners || need_sizes, need_winners ? shape : Dims{0}));
  const EmbeddingBagOutputs outputs{
      place.optional_output("output", results[0]), place.optional_output("offset2bag", results[1]),
      place.optional_output("bag_size", results[2]),
      place.optional_output("max_indices", need_winners ? results[3] : nb::handle(Py_None))};
  place.run([&](const Context& context) { embedding_bag(table, bags, outputs, options, context); });
  return results;
}

namespace {

nb::tuple bag_output_shape(nb::handle weight, nb::handle indices, nb::handle offsets,
                           bool include_last_offset) {
  Bags bags{{.shape = to_dims(indices)}};
  if (!offsets.is_none()) bags.offsets = ConstView{.shape = to_dims(offsets)};
  return to_tuple(embedding_bag_output_shape({.shape = to_dims(weight)}, bags,
                                             {.include_last_offset = include_last_offset}));
}

// Returns the gradients of the table and of the per-sample weights. A sparse one is (rows, values).
nb::tuple bag_backward(nb::handle grad_output, nb::handle weight, const nb::tuple& arrays,
                       nb::handle max_indices, const nb::tuple& fields, bool need_weight,
                       bool need_sample_weights) {
  Place place(weight, device_in(fields));
  place.watch_indices();
  const ConstView upstream = place.input("grad_output", grad_output);
  const ConstView table = place.input("weight", weight);
  const Bags bags = read_bags(arrays, place);
  const auto winners = place.optional_input("max_indices", max_indices);
  const EmbeddingBagOptions options = read_bag_options(fields);
  const std::int64_t columns = embedding_bag_output_shape(table, bags, options)[1];
  const bool is_sparse = need_weight && nb::cast<bool>(fields[4]);
  nb::object to_weight = need_weight && !is_sparse ? new_array(weight, table.shape) : nb::none();
  const nb::object to_sample_weights = need_sample_weights && bags.per_sample_weights
                                           ? new_array(arrays[2], bags.per_sample_weights->shape)
                                           : nb::none();
  EmbeddingBagGradients gradients{
      .weight = place.optional_output("grad_weight", to_weight),
      .per_sample_weights = place.optional_output("grad_per_sample_weights", to_sample_weights)};
  SparseArrays sparse;
  if (is_sparse) gradients.sparse_weight = sparse.maker(place, weight, columns);
  place.run([&](const Context& context) {
    embedding_bag_backward(upstream, table, bags, winners, gradients, options, context);
  });
  if (is_sparse) to_weight = sparse.rows_and_values();
  return nb::make_tuple(to_weight, to_sample_weights);
}

void renorm(nb::handle weight, const nb::tuple& arrays, const nb::tuple& fields, double max_norm,
            double norm_type) {
  Place place(weight, device_in(fields));
  place.watch_indices();
  const View table = place.output("weight, which max_norm changes,", weight, false);
  const Bags bags = read_bags(arrays, place);
  const EmbeddingBagOptions options = read_bag_options(fields);
  place.run([&](const Context& context) {
    embedding_bag_renorm(table, bags, max_norm, norm_type, options, context);
  });
}

}  // namespace

void bind_embedding_bag(nb::module_& module) {
  const nb::arg any;
  const auto any_or_none = nb::arg().none();
  module.def("embedding_bag_shape", bag_output_shape, any, any, any_or_none, any);
  module.def("embedding_bag", bag_forward);
  module.def("embedding_bag_backward", bag_backward, any, any, any, any_or_none, any, any, any);
  module.def("embedding_bag_renorm", renorm);
}

}  // namespace gridwarp::python
