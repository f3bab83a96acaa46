// What is known of PyTorch's devices, kept where a call can read it without the GIL.
#pragma once

#include <atomic>
#include <cstdint>

#include "gridwarp/context.h"

namespace gridwarp::python {

// CUDA or ROCm. PyTorch calls both "cuda".
DeviceKind gpu_kind();

// The CPU, unless a test lets them pose as tensors on a device that it emulates.
Device home_of_cpu_tensors();

inline View as_posed(View view) {
  if (view.device.kind == DeviceKind::cpu) view.device = home_of_cpu_tensors();
  return view;
}

// gridwarp.torch._places fills these in, at the first calls that need them.
struct Gpu {
  std::atomic<bool> is_sound = false;  // it has passed the check at first use
  // A word of pinned memory, where its kernels note a bad index: see Context::fault.
  std::atomic<volatile std::uint32_t*> fault = nullptr;
};
Gpu& gpu_at(int index);

// The probe that tests and benchmarks have set for all calls on devices, or null.
StrategyProbe* current_probe();

}  // namespace gridwarp::python
