#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "bindings.h"

namespace gridwarp::python {

Bags read_bags(const nb::tuple& arrays) {
  return {input_view("input", arrays[0]), optional_input_view("offsets", arrays[1]),
          optional_input_view("per_sample_weights", arrays[2])};
}

EmbeddingBagOptions read_bag_options(const nb::tuple& fields) {
  return {parse_bag_mode(nb::cast<std::string_view>(fields[0])), nb::cast<bool>(fields[1]),
          nb::cast<std::optional<std::int64_t>>(fields[2]), nb::cast<bool>(fields[3])};
}

namespace {

nb::tuple output_shape(nb::handle weight, nb::handle indices, nb::handle offsets,
                       bool include_last_offset) {
  Bags bags{{.shape = to_dims(indices)}};
  if (!offsets.is_none()) bags.offsets = ConstView{.shape = to_dims(offsets)};
  return to_tuple(embedding_bag_output_shape({.shape = to_dims(weight)}, bags,
                                             {.include_last_offset = include_last_offset}));
}

void forward(nb::handle weight, const nb::tuple& arrays, const nb::tuple& results,
             const nb::tuple& fields) {
  const ConstView table = input_view("weight", weight);
  const Bags bags = read_bags(arrays);
  const EmbeddingBagOptions options = read_bag_options(fields);
  const EmbeddingBagOutputs outputs{optional_output_view("output", results[0], true),
                                    optional_output_view("offset2bag", results[1], true),
                                    optional_output_view("bag_size", results[2], true),
                                    optional_output_view("max_indices", results[3], true)};
  const nb::gil_scoped_release unlocked;
  embedding_bag(table, bags, outputs, options);
}

// `results` holds the dense gradient, a function that makes the sparse one, and the gradient of the
// weights. Returns what that function made, if anything.
nb::object backward(nb::handle grad_output, nb::handle weight, const nb::tuple& arrays,
                    nb::handle max_indices, const nb::tuple& results, const nb::tuple& fields) {
  const ConstView upstream = input_view("grad_output", grad_output);
  const ConstView table = input_view("weight", weight);
  const Bags bags = read_bags(arrays);
  const auto winners = optional_input_view("max_indices", max_indices);
  const EmbeddingBagOptions options = read_bag_options(fields);
  EmbeddingBagGradients gradients{
      .weight = optional_output_view("grad_weight", results[0], true),
      .per_sample_weights = optional_output_view("grad_per_sample_weights", results[2], true)};
  const nb::object make_sparse = results[1];
  nb::object sparse = nb::none();
  if (!make_sparse.is_none()) {
    gradients.sparse_weight = [&](std::int64_t count) {
      const nb::gil_scoped_acquire locked;
      sparse = make_sparse(count);
      return SparseRows{output_view("rows", sparse[0], true),
                        output_view("values", sparse[1], true)};
    };
  }
  {
    const nb::gil_scoped_release unlocked;
    embedding_bag_backward(upstream, table, bags, winners, gradients, options);
  }
  return sparse;
}

void renorm(nb::handle weight, const nb::tuple& arrays, double max_norm, double norm_type,
            const nb::tuple& fields) {
  const View table = output_view("weight, which max_norm changes,", weight, false);
  const Bags bags = read_bags(arrays);
  const EmbeddingBagOptions options = read_bag_options(fields);
  const nb::gil_scoped_release unlocked;
  embedding_bag_renorm(table, bags, max_norm, norm_type, options);
}

}  // namespace

void bind_embedding_bag(nb::module_& module) {
  module.def("embedding_bag_shape", output_shape, nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg());
  module.def("embedding_bag", forward);
  module.def("embedding_bag_backward", backward, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg(), nb::arg());
  module.def("embedding_bag_renorm", renorm);
}

}  // namespace gridwarp::python
