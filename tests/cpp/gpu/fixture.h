#pragma once

#include "conformance/tolerance.h"
#include "core/backend.h"
#include "harness.h"
#include "helpers.h"

namespace gridwarp::testing {

inline constexpr Device kGpu{DeviceKind::cuda};

// Makes the harness the CUDA device.
class OnHarness : public ::testing::Test {
 protected:
  OnHarness() { set_driver(kGpu.kind, harness::driver()); }

  // For host arrays.
  Context staged(bool deterministic = false) {
    return {.device = kGpu, .deterministic = deterministic, .stream = &schedule, .probe = &probe};
  }

  // The harness's memory is the host's.
  static View on_gpu(const Array& array) {
    View view = array.view();
    view.device = kGpu;
    return view;
  }

  harness::Schedule schedule;
  StrategyProbe probe;
};

}  // namespace gridwarp::testing
