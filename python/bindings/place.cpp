#include "place.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/string_view.h>

#include <string>

#include "api/drivers.h"
#include "arrays.h"
#include "core/strategy.h"
#include "gridwarp/device.h"

namespace gridwarp::python {
namespace {

void* pointer_from(nb::handle number) {
  return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(number));
}

}  // namespace

nb::list dispatches_of(const Plan& plan) {
  nb::list dispatches;
  for (const Dispatch& dispatch : plan.dispatches) {
    nb::list bindings;
    for (const Binding& binding : dispatch.bindings) {
      bindings.append(nb::make_tuple(reinterpret_cast<std::uintptr_t>(binding.buffer),
                                     binding.offset, binding.size));
    }
    const auto& [shader, constants] = dispatch.program;
    dispatches.append(nb::make_tuple(
        nb::make_tuple(shader, constants[0], constants[1], constants[2]), dispatch.groups,
        nb::bytes(dispatch.parameters.data(), sizeof(dispatch.parameters)), bindings));
  }
  return dispatches;
}

Place::Place(nb::handle place) : place_(place) {
  if (place.is_none()) return;
  device_ = parse_device(nb::cast<std::string_view>(place.attr("device")));
  holds_arrays_ = nb::cast<bool>(place.attr("holds_arrays"));
  context_.device = device_;
  context_.deterministic = nb::cast<bool>(place.attr("deterministic"));
  context_.stream = pointer_from(place.attr("stream"));
  context_.fault = pointer_from(place.attr("fault"));
  context_.probe = nb::cast<StrategyProbe*>(place.attr("probe"));
  if (holds_arrays_ && device_.kind == DeviceKind::metal) context_.plan = &plan_;
}

View Place::describe(const char* name, nb::handle tensor) const {
  const auto facts = nb::cast<nb::tuple>(place_.attr("describe")(name, tensor));
  const View view{pointer_from(facts[0]),
                  dtype_named(name, nb::cast<std::string_view>(facts[2])),
                  to_dims(facts[3]),
                  to_dims(facts[4]),
                  device_,
                  nb::cast<std::size_t>(facts[1])};
  require_storage(name, tensor, view);
  return view;
}

nb::object Place::take_scratch(std::size_t bytes) {
  if (bytes == 0) return {};
  nb::object tensor = place_.attr("scratch")(bytes);
  context_.scratch = {static_cast<std::byte*>(pointer_from(tensor.attr("data_ptr")())), bytes};
  return tensor;
}

void Place::write(nb::handle tensor, std::span<const double> values) const {
  auto* const target = reinterpret_cast<double*>(plain_address(describe("tensor", tensor)));
  const Unlocked unlocked;
  driver_for(device_.kind).write(device_.index, context_, target, values);
}

ConstView Place::input(const char* name, nb::handle array) const {
  return holds_arrays_ ? describe(name, array) : input_view(name, array);
}

std::optional<ConstView> Place::optional_input(const char* name, nb::handle array) const {
  if (array.is_none()) return std::nullopt;
  return input(name, array);
}

std::vector<ConstView> Place::inputs(const char* name, const nb::tuple& arrays) const {
  std::vector<ConstView> views;
  for (const nb::handle array : arrays) views.push_back(input(name, array));
  return views;
}

View Place::output(const char* name, nb::handle array, bool fresh) const {
  return holds_arrays_ ? describe(name, array) : output_view(name, array, fresh);
}

std::optional<View> Place::optional_output(const char* name, nb::handle array) const {
  if (array.is_none()) return std::nullopt;
  return output(name, array);
}

}  // namespace gridwarp::python
