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

nb::object grid_forward(nb::handle input, nb::handle grid, nb::handle directions,
                        const nb::tuple& fields, nb::handle out) {
  Place place(input, device_in(fields));
  const SampleOptions options(fields);
  const ConstView image = place.input("input", input);
  const ConstView coordinates = place.input("grid", grid);
  const std::vector<ConstView> along = place.stacked_inputs("direction", directions);
  warn_if_fill_saturates(options, image.dtype);
  nb::object output = out.is_none() ? new_array(input, grid_sample_output_shape(image, coordinates))
                                    : nb::borrow(out);
  const View result = place.output("out", output, out.is_none());
  place.run([&](const Context& context) {
    along.empty() ? grid_sample(image, coordinates, result, options, context)
                  : grid_sample_derivative(image, coordinates, along, result, options, context);
  });
  return output;
}

namespace {

nb::tuple grid_output_shape(nb::handle input, nb::handle grid) {
  return to_tuple(grid_sample_output_shape({.shape = to_dims(input)}, {.shape = to_dims(grid)}));
}

nb::tuple grid_backward(nb::handle grad_output, nb::handle input, nb::handle grid,
                        nb::handle directions, const nb::tuple& fields, bool need_input,
                        bool need_grid, bool deterministic) {
  Place place(input, device_in(fields));
  place.heed_determinism(deterministic);
  const SampleOptions options(fields);
  const ConstView upstream = place.input("grad_output", grad_output);
  const ConstView image = place.input("input", input);
  const ConstView coordinates = place.input("grid", grid);
  const std::vector<ConstView> along = place.stacked_inputs("direction", directions);
  const nb::object grad_input = need_input ? new_array_like(input) : nb::none();
  const nb::object grad_grid = need_grid ? new_array_like(grid) : nb::none();
  const GridSampleGradients gradients{place.optional_output("grad_input", grad_input),
                                      place.optional_output("grad_grid", grad_grid)};
  place.run([&](const Context& context) {
    along.empty() ? grid_sample_backward(upstream, image, coordinates, gradients, options, context)
                  : grid_sample_derivative_backward(upstream, image, coordinates, along, gradients,
                                                    options, context);
  });
  return nb::make_tuple(grad_input, grad_grid);
}

}  // namespace

void bind_grid_sample(nb::module_& module) {
  const nb::arg any;
  const auto any_or_none = nb::arg().none();
  module.def("grid_sample_shape", grid_output_shape);
  module.def("grid_sample", grid_forward, any, any, any_or_none, any, any_or_none);
  module.def("grid_sample_backward", grid_backward, any, any, any, any_or_none, any, any, any, any);
}

}  // namespace gridwarp::python
