// Devices, and the drivers that go by way of Python: for Metal's launcher, and to open ROCm.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "bindings.h"
#include "core/strategy.h"
#include "place.h"
#include "shaders/library.h"
#include "shaders/planner.h"

namespace gridwarp::python {
namespace {

// The HIP runtime that the ROCm module was built with. Empty if there is no such module.
#ifdef GRIDWARP_HIP_LIBRARY
constexpr std::string_view kHipLibrary = GRIDWARP_HIP_LIBRARY;
#else
constexpr std::string_view kHipLibrary;
#endif

// The module is imported at each use, since it imports PyTorch.
nb::object metal_module() { return nb::module_::import_("gridwarp._metal"); }

// Its methods are called without the GIL.
class MetalWorkspace : public shaders::PlanWorkspace {
 public:
  MetalWorkspace(nb::object launcher, const Context& context)
      : PlanWorkspace({}, context), launcher_(std::move(launcher)) {}

  ~MetalWorkspace() override {
    const nb::gil_scoped_acquire locked;
    launcher_.reset();
  }

 private:
  void* make_buffer(std::size_t bytes) override {
    const nb::gil_scoped_acquire locked;
    return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(launcher_.attr("make_buffer")(bytes)));
  }

  void write(void* buffer, const std::byte* host, std::size_t bytes) override {
    const nb::gil_scoped_acquire locked;
    launcher_.attr("write")(reinterpret_cast<std::uintptr_t>(buffer), nb::bytearray(host, bytes));
  }

  void read(std::byte* host, void* buffer, std::size_t bytes) override {
    const nb::gil_scoped_acquire locked;
    const auto contents = nb::cast<nb::bytes>(
        launcher_.attr("read")(reinterpret_cast<std::uintptr_t>(buffer), bytes));
    std::memcpy(host, contents.data(), std::min(bytes, contents.size()));
  }

  void execute(const Plan& plan) override {
    const nb::gil_scoped_acquire locked;
    launcher_.attr("launch")(dispatches_of(plan), plan.scratch_bytes);
  }

  nb::object launcher_;
};

class MetalDriver : public Driver {
 public:
  std::vector<std::string> device_names() override {
    const nb::gil_scoped_acquire locked;
    return nb::cast<std::vector<std::string>>(metal_module().attr("device_names")());
  }

  std::unique_ptr<Workspace> lend(int index, const Context& context) override {
    const nb::gil_scoped_acquire locked;
    return std::make_unique<MetalWorkspace>(metal_module().attr("open_launcher")(index), context);
  }
};

// Opens the ROCm module when a call first needs it: see python/gridwarp/_rocm.py.
class LazyRocmDriver : public Driver {
 public:
  std::vector<std::string> device_names() override { return opened().device_names(); }

  std::unique_ptr<Connection> connect(int index, const Context& context) override {
    return opened().connect(index, context);
  }

  std::unique_ptr<Workspace> lend(int index, const Context& context) override {
    return opened().lend(index, context);
  }

  void write(int index, const Context& context, double* device,
             std::span<const double> values) override {
    opened().write(index, context, device, values);
  }

 private:
  Driver& opened() {
    if (driver_ == nullptr) {
      const nb::gil_scoped_acquire locked;
      driver_ = reinterpret_cast<Driver*>(nb::cast<std::uintptr_t>(
          nb::module_::import_("gridwarp._rocm").attr("open_driver")(kHipLibrary)));
    }
    return *driver_;
  }

  std::atomic<Driver*> driver_ = nullptr;
};

void bind_probe(nb::module_& module) {
  nb::list names;
  for (const std::string_view name : kStrategyNames) names.append(name);
  module.attr("STRATEGIES") = names;
  nb::class_<StrategyProbe>(module, "StrategyProbe")
      .def(nb::init<>())
      .def("force",
           [](StrategyProbe& probe, std::string_view name) {
             const auto* const found = std::ranges::find(kStrategyNames, name);
             if (found == kStrategyNames.end())
               throw ArgumentError("there is no strategy '" + std::string(name) + "'");
             probe.forced = static_cast<Strategy>(found - kStrategyNames.begin());
           })
      .def_prop_ro("ran", [](const StrategyProbe& probe) {
        std::vector<std::string_view> ran;
        for (std::size_t index = 0; index < kStrategyNames.size(); ++index) {
          if (probe.has_run(static_cast<Strategy>(index))) ran.push_back(kStrategyNames[index]);
        }
        return ran;
      });
}

}  // namespace

void bind_devices(nb::module_& module) {
  const nb::exception<DeviceError> device_error(module, "DeviceError", PyExc_RuntimeError);
  static MetalDriver metal;
  if (const auto all = shaders::embedded(); !all.empty() && !all.front().msl.empty())
    set_driver(DeviceKind::metal, &metal);
  static LazyRocmDriver rocm;
  if (!kHipLibrary.empty()) set_driver(DeviceKind::rocm, &rocm);

  module.def("built_backends", [] {
    nb::list names;
    for (const DeviceKind kind : built_backends()) names.append(name_of(kind));
    return names;
  });
  module.def(
      "device_names", [](std::string_view kind) { return device_names(parse_device(kind).kind); },
      nb::call_guard<Unlocked>());
  module.def("full_device_name", [](std::string_view name) { return name_of(parse_device(name)); });
  module.def("throw_if_fault", throw_if_fault);
  module.attr("GROUP_SIZE") = kGroupSize;
  module.def("shader_names", [] {
    nb::list names;
    for (const shaders::Embedded& shader : shaders::embedded()) names.append(shader.name);
    return names;
  });
  module.def("msl_of", [](int shader, int first, int second, int third) {
    return msl_of({shader, {first, second, third}});
  });
  module.def("write_values", [](nb::handle tensor, const std::vector<double>& values) {
    Place(tensor, nb::none()).write(tensor, values);
  });
  bind_probe(module);
  // For the tests, which bring a driver that runs the CUDA kernels on the host.
  module.def("set_driver", [](std::string_view kind, std::uintptr_t address) {
    set_driver(parse_device(kind).kind, reinterpret_cast<Driver*>(address));
  });
}

}  // namespace gridwarp::python
