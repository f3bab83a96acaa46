#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "bindings.h"

namespace gridwarp::python {

Bags read_bags(const nb::tuple& arrays, const Place& place) {
  return {place.input("input", arrays[0]), place.optional_input("offsets", arrays[1]),
          place.optional_input("per_sample_weights", arrays[2])};
}

EmbeddingBagOptions read_bag_options(const nb::tuple& fields) {
  return {parse_bag_mode(nb::cast<std::string_view>(fields[0])), nb::cast<bool>(fields[1]),
          nb::cast<std::optional<std::int64_t>>(fields[2]), nb::cast<bool>(fields[3])};
}

namespace {

nb::tuple bag_output_shape(nb::handle weight, nb::handle indices, nb::handle offsets,
                           bool include_last_offset) {
  Bags bags{{.shape = to_dims(indices)}};
  if (!offsets.is_none()) bags.offsets = ConstView{.shape = to_dims(offsets)};
  return to_tuple(embedding_bag_output_shape({.shape = to_dims(weight)}, bags,
                                             {.include_last_offset = include_last_offset}));
}

void bag_forward(nb::handle weight, const nb::tuple& arrays, const nb::tuple& results,
                 const nb::tuple& fields, nb::handle where) {
  Place place(where);
  const ConstView table = place.input("weight", weight);
  const Bags bags = read_bags(arrays, place);
  const EmbeddingBagOptions options = read_bag_options(fields);
  const EmbeddingBagOutputs outputs{place.optional_output("output", results[0]),
                                    place.optional_output("offset2bag", results[1]),
                                    place.optional_output("bag_size", results[2]),
                                    place.optional_output("max_indices", results[3])};
  place.run(
      [&](const Context& context) {
        return embedding_bag_scratch_bytes(table, bags, outputs, options, context);
      },
      [&](const Context& context) { embedding_bag(table, bags, outputs, options, context); });
}

// `results` holds the dense gradient, a function that makes the sparse one, and the gradient of the
// weights. Returns what that function made, if anything.
nb::object bag_backward(nb::handle grad_output, nb::handle weight, const nb::tuple& arrays,
                        nb::handle max_indices, const nb::tuple& results, const nb::tuple& fields,
                        nb::handle where) {
  Place place(where);
  const ConstView upstream = place.input("grad_output", grad_output);
  const ConstView table = place.input("weight", weight);
  const Bags bags = read_bags(arrays, place);
  const auto winners = place.optional_input("max_indices", max_indices);
  const EmbeddingBagOptions options = read_bag_options(fields);
  EmbeddingBagGradients gradients{
      .weight = place.optional_output("grad_weight", results[0]),
      .per_sample_weights = place.optional_output("grad_per_sample_weights", results[2])};
  const nb::object make_sparse = results[1];
  nb::object sparse = nb::none();
  if (!make_sparse.is_none()) {
    gradients.sparse_weight = [&](std::int64_t count) {
      const nb::gil_scoped_acquire locked;
      sparse = make_sparse(count);
      return SparseRows{place.output("rows", sparse[0]), place.output("values", sparse[1]),
                        place.optional_output("used", sparse[2])};
    };
  }
  place.run(
      [&](const Context& context) {
        return embedding_bag_backward_scratch_bytes(upstream, table, bags, winners, gradients,
                                                    options, context);
      },
      [&](const Context& context) {
        embedding_bag_backward(upstream, table, bags, winners, gradients, options, context);
      });
  return sparse;
}

void renorm(nb::handle weight, const nb::tuple& arrays, double max_norm, double norm_type,
            const nb::tuple& fields, nb::handle where) {
  Place place(where);
  const View table = place.output("weight, which max_norm changes,", weight, false);
  const Bags bags = read_bags(arrays, place);
  const EmbeddingBagOptions options = read_bag_options(fields);
  place.run(
      [&](const Context& context) {
        return embedding_bag_renorm_scratch_bytes(table, bags, max_norm, norm_type, options,
                                                  context);
      },
      [&](const Context& context) {
        embedding_bag_renorm(table, bags, max_norm, norm_type, options, context);
      });
}

}  // namespace

void bind_embedding_bag(nb::module_& module) {
  module.def("embedding_bag_shape", bag_output_shape, nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg());
  module.def("embedding_bag", bag_forward, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none());
  module.def("embedding_bag_backward", bag_backward, nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("embedding_bag_renorm", renorm, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none());
}

}  // namespace gridwarp::python
