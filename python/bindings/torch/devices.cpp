#include "torch/devices.h"

#include <nanobind/stl/string_view.h>

#include <array>

#include "bindings.h"
#include "core/strategy.h"

namespace gridwarp::python {
namespace {

DeviceKind kind_of_gpus = DeviceKind::cuda;
DeviceKind pose = DeviceKind::cpu;
std::array<Gpu, 128> gpus;  // PyTorch keeps an index in a signed byte
std::atomic<StrategyProbe*> probe_for_all = nullptr;

}  // namespace

DeviceKind gpu_kind() { return kind_of_gpus; }
Device home_of_cpu_tensors() { return {pose, 0}; }
Gpu& gpu_at(int index) { return gpus.at(index); }
StrategyProbe* current_probe() { return probe_for_all; }

void bind_torch_devices(nb::module_& module) {
  module.def("set_gpu_kind", [](std::string_view kind) { kind_of_gpus = parse_device(kind).kind; });
  module.def("note_sound_gpu", [](int index) { gpu_at(index).is_sound = true; });
  module.def("set_fault_word", [](int index, std::uintptr_t address) {
    gpu_at(index).fault = reinterpret_cast<std::uint32_t*>(address);
  });

  // For tests and benchmarks.
  module.def(
      "set_probe", [](StrategyProbe* probe) { return probe_for_all.exchange(probe); },
      nb::arg().none(), nb::rv_policy::reference);
  module.def("pose_as", [](std::string_view kind) { pose = parse_device(kind).kind; });
  module.def("forget_gpus", [] {
    for (Gpu& gpu : gpus) {
      gpu.is_sound = false;
      gpu.fault = nullptr;
    }
  });
}

}  // namespace gridwarp::python
