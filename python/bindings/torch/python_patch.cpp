// Runs a stand-in on Python's objects: for Metal, for PyTorch 2.9, and for all that is unusual.
#include <nanobind/stl/string_view.h>

#include <vector>

#include "arrays.h"
#include "bindings.h"
#include "torch/stand_ins.h"
#include "torch/tensors.h"

namespace gridwarp::python::aten {
namespace {

nb::object object_of(Handle handle) {
  return handle == nullptr ? nb::none() : nb::borrow(static_cast<PyObject*>(handle));
}

class PythonCaller final : public Caller {
 public:
  explicit PythonCaller(const nb::tuple& arguments)
      : arguments_(arguments), place_(arguments[0], nb::none()) {}

  Handle tensor(int position) override {
    const nb::handle argument = arguments_[position];
    return argument.is_none() ? nullptr : argument.ptr();
  }

  std::int64_t integer(int position) override {
    return nb::cast<std::int64_t>(arguments_[position]);
  }
  bool flag(int position) override { return is_true(arguments_[position]); }

  std::array<bool, 2> mask(int position) override {
    const nb::handle flags = arguments_[position];
    return {is_true(flags[0]), is_true(flags[1])};
  }

  ConstView view_of(const char* name, Handle tensor) override {
    return place_.input(name, object_of(tensor));
  }

  Tensor empty(DType dtype, const Dims& shape) override {
    const nb::gil_scoped_acquire locked;  // a running kernel asks for its sparse gradient
    const nb::object tensor = new_tensor(arguments_[0], shape, dtype);
    return {keep(tensor), place_.output("a result", tensor)};
  }

  Handle apply(const char* name, const char* overload,
               std::initializer_list<Operand> operands) override {
    nb::list given;
    for (const Operand& operand : operands) {
      // Those that are absent come last, and PyTorch takes them only by keyword.
      const auto* const handle = std::get_if<Handle>(&operand);
      if (handle != nullptr && *handle == nullptr) break;
      given.append(std::visit([](const auto& value) { return to_object(value); }, operand));
    }
    const nb::object packet = torch.module.attr("ops").attr("aten").attr(name);
    return keep(packet.attr(*overload == '\0' ? "default" : overload)(*given));
  }

  std::int64_t item(Handle tensor) override {
    return nb::cast<std::int64_t>(object_of(tensor).attr("item")());
  }

  void run(Needs needs, const std::function<void(const Context&)>& kernel) override {
    if (needs == Needs::determinism) place_.heed_determinism(false);
    if (needs == Needs::fault_word) place_.watch_indices();
    place_.run(kernel);
  }

 private:
  static nb::object to_object(Handle handle) { return object_of(handle); }
  static nb::object to_object(std::int64_t value) { return nb::int_(value); }
  static nb::object to_object(bool value) { return nb::bool_(value); }
  static nb::object to_object(const Dims& sizes) { return to_tuple(sizes); }
  static nb::object to_object(Number number) {
    return torch.module.attr("tensor")(number.value, nb::arg("device") = "cpu");
  }

  Handle keep(const nb::object& tensor) { return kept_.emplace_back(tensor).ptr(); }

  const nb::tuple& arguments_;
  Place place_;
  std::vector<nb::object> kept_;
};

nb::object run_stand_in(std::string_view name, const nb::tuple& arguments) {
  const StandIn& stand_in = kStandIns[index_of_stand_in(name)];
  if (arguments.size() != stand_in.arguments.size()) throw NotCovered("unknown schema");
  PythonCaller caller(arguments);
  const Results results = stand_in.run(caller);
  if (stand_in.results == 1) return object_of(results[0]);
  nb::list objects;
  for (int index = 0; index < stand_in.results; ++index) objects.append(object_of(results[index]));
  return nb::tuple(objects);
}

}  // namespace
}  // namespace gridwarp::python::aten

void gridwarp::python::bind_python_patch(nb::module_& module) {
  const nb::exception<aten::NotCovered> not_covered(module, "NotCovered");
  nb::dict arguments;
  for (const aten::StandIn& stand_in : aten::kStandIns)
    arguments[stand_in.name] = stand_in.arguments;
  module.attr("STAND_INS") = arguments;
  module.def("run_stand_in", aten::run_stand_in);
}
