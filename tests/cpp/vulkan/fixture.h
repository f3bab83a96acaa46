#pragma once

#include "helpers.h"
#include "watchful_loader.h"

namespace gridwarp::testing {

inline constexpr Device kVulkan{DeviceKind::vulkan};

// Fails on any message from the validation layer.
class OnVulkan : public ::testing::Test {
 protected:
  OnVulkan() { setenv("GRIDWARP_VULKAN_LOADER", WATCHFUL_LOADER, 1); }

  void TearDown() override {
    for (const std::string& message : std::exchange(watch().messages, {})) ADD_FAILURE() << message;
  }

  Context context{.device = kVulkan};
  Random random{21};
};

}  // namespace gridwarp::testing
