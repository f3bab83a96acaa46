#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "bindings.h"

namespace gridwarp::python {

SampleOptions::SampleOptions(const nb::tuple& fields) {
  mode = parse_mode(nb::cast<std::string_view>(fields[0]));
  padding = parse_padding(nb::cast<std::string_view>(fields[1]));
  align_corners = nb::cast<bool>(fields[2]);
  const nb::object values = fields[3];
  if (nb::len(values) == 1) {
    fill = nb::cast<double>(values[0]);
    return;
  }
  for (const nb::handle value : values) fills_.push_back(nb::cast<double>(value));
  channel_fill = fills_;
}

namespace {

nb::tuple output_shape(nb::handle input, nb::handle grid) {
  return to_tuple(grid_sample_output_shape({.shape = to_dims(input)}, {.shape = to_dims(grid)}));
}

// Makes the output if `out` is None.
nb::object forward(nb::handle input, nb::handle grid, const nb::tuple& directions, nb::handle out,
                   const nb::tuple& fields) {
  const SampleOptions options(fields);
  const ConstView image = input_view("input", input);
  const ConstView coordinates = input_view("grid", grid);
  const std::vector<ConstView> along = input_views("direction", directions);
  nb::object output = out.is_none() ? new_array(input, grid_sample_output_shape(image, coordinates))
                                    : nb::borrow(out);
  const View result = output_view("out", output, out.is_none());
  {
    const nb::gil_scoped_release unlocked;
    along.empty() ? grid_sample(image, coordinates, result, options)
                  : grid_sample_derivative(image, coordinates, along, result, options);
  }
  return output;
}

void backward(nb::handle grad_output, nb::handle input, nb::handle grid,
              const nb::tuple& directions, nb::handle grad_input, nb::handle grad_grid,
              const nb::tuple& fields) {
  const SampleOptions options(fields);
  const ConstView upstream = input_view("grad_output", grad_output);
  const ConstView image = input_view("input", input);
  const ConstView coordinates = input_view("grid", grid);
  const std::vector<ConstView> along = input_views("direction", directions);
  const GridSampleGradients gradients{optional_output_view("grad_input", grad_input, true),
                                      optional_output_view("grad_grid", grad_grid, true)};
  const nb::gil_scoped_release unlocked;
  if (along.empty()) return grid_sample_backward(upstream, image, coordinates, gradients, options);
  grid_sample_derivative_backward(upstream, image, coordinates, along, gradients, options);
}

}  // namespace

void bind_grid_sample(nb::module_& module) {
  module.def("grid_sample_shape", output_shape);
  module.def("grid_sample", forward, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("grid_sample_backward", backward, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg().none(), nb::arg());
}

}  // namespace gridwarp::python
