#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <sstream>

#include "arrays.h"
#include "bindings.h"
#include "core/element.h"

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

std::optional<double> saturating_fill(const GridSampleOptions& options, DType dtype) {
  const bool copies = options.mode == Mode::nearest || options.mode == Mode::label;
  std::optional<double> first;
  if (!copies || options.padding != Padding::zeros || is_floating(dtype)) return first;
  const auto fills =
      options.channel_fill.empty() ? std::span(&options.fill, 1) : options.channel_fill;
  visit_any(dtype, [&](auto type) {
    using T = decltype(type);
    if constexpr (std::is_integral_v<T>) {
      const auto saturates = [](double fill) {
        return std::isfinite(fill) && (fill < std::numeric_limits<T>::lowest() ||
                                       fill > static_cast<double>(std::numeric_limits<T>::max()));
      };
      const auto found = std::ranges::find_if(fills, saturates);
      if (found != fills.end()) first = *found;
    }
  });
  return first;
}

void warn_if_fill_saturates(const GridSampleOptions& options, DType dtype) {
  const std::optional<double> fill = saturating_fill(options, dtype);
  if (!fill) return;
  std::ostringstream message;
  message << "fill is " << *fill << ", which " << name_of(dtype) << " cannot hold, so it becomes ";
  visit_any(dtype, [&](auto type) {
    using T = decltype(type);
    if constexpr (std::is_integral_v<T>) message << +narrow<T>(*fill);
  });
  if (PyErr_WarnEx(PyExc_UserWarning, message.str().c_str(), 1) != 0) throw nb::python_error();
}

namespace {

nb::tuple grid_output_shape(nb::handle input, nb::handle grid) {
  return to_tuple(grid_sample_output_shape({.shape = to_dims(input)}, {.shape = to_dims(grid)}));
}

// Makes the output if `out` is None.
nb::object grid_forward(nb::handle input, nb::handle grid, const nb::tuple& directions,
                        nb::handle out, const nb::tuple& fields, nb::handle where) {
  Place place(where);
  const SampleOptions options(fields);
  const ConstView image = place.input("input", input);
  const ConstView coordinates = place.input("grid", grid);
  const std::vector<ConstView> along = place.inputs("direction", directions);
  warn_if_fill_saturates(options, image.dtype);
  nb::object output = out.is_none() ? new_array(input, grid_sample_output_shape(image, coordinates))
                                    : nb::borrow(out);
  const View result = place.output("out", output, out.is_none());
  place.run(
      [&](const Context& context) {
        return grid_sample_derivative_scratch_bytes(image, coordinates, along, result, options,
                                                    context);
      },
      [&](const Context& context) {
        along.empty() ? grid_sample(image, coordinates, result, options, context)
                      : grid_sample_derivative(image, coordinates, along, result, options, context);
      });
  return output;
}

void grid_backward(nb::handle grad_output, nb::handle input, nb::handle grid,
                   const nb::tuple& directions, nb::handle grad_input, nb::handle grad_grid,
                   const nb::tuple& fields, nb::handle where) {
  Place place(where);
  const SampleOptions options(fields);
  const ConstView upstream = place.input("grad_output", grad_output);
  const ConstView image = place.input("input", input);
  const ConstView coordinates = place.input("grid", grid);
  const std::vector<ConstView> along = place.inputs("direction", directions);
  const GridSampleGradients gradients{place.optional_output("grad_input", grad_input),
                                      place.optional_output("grad_grid", grad_grid)};
  place.run(
      [&](const Context& context) {
        return grid_sample_derivative_backward_scratch_bytes(upstream, image, coordinates, along,
                                                             gradients, options, context);
      },
      [&](const Context& context) {
        along.empty()
            ? grid_sample_backward(upstream, image, coordinates, gradients, options, context)
            : grid_sample_derivative_backward(upstream, image, coordinates, along, gradients,
                                              options, context);
      });
}

}  // namespace

void bind_grid_sample(nb::module_& module) {
  module.def("grid_sample_shape", grid_output_shape);
  module.def("grid_sample", grid_forward, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg(), nb::arg().none());
  module.def("grid_sample_backward", grid_backward, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg().none());
}

}  // namespace gridwarp::python
