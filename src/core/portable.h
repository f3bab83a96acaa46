#pragma once

#include <cstdint>

// Marks a function that GPU kernels call too.
#if defined(__CUDACC__) || defined(__HIP__)
#define GRIDWARP_PORTABLE __attribute__((host, device))
#else
#define GRIDWARP_PORTABLE
#endif

namespace gridwarp {

GRIDWARP_PORTABLE constexpr std::int64_t divide_up(std::int64_t count, std::int64_t size) {
  return (count + size - 1) / size;
}

}  // namespace gridwarp
