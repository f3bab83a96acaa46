// A library that stands between gridwarp and Vulkan's loader. It turns on the validation layer with
// its GPU-assisted and synchronization checks, keeps their messages, and can make calls fail.
#pragma once

#include <string>
#include <vector>

#include "gridwarp/export.h"

namespace gridwarp::testing {

struct Watch {
  std::vector<std::string> messages;
  bool has_no_driver = false;
  bool has_no_memory = false;
  int waits_until_lost = -1;
  int allocations = 0;
  int pipelines = 0;
  int devices = 0;
  int lavapipe_subgroup_size = 0;  // 0 on any other driver
};

GRIDWARP_API Watch& watch();

}  // namespace gridwarp::testing
