// What a device writes to Context::fault: the kind in the top two bits, and the position below.
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace gridwarp {

enum class FaultKind : std::uint8_t { index = 1, offset = 2 };

inline constexpr int kFaultPositionBits = 30;
inline constexpr std::uint32_t kLastFaultPosition = (1U << kFaultPositionBits) - 1;  // or beyond

GRIDWARP_PORTABLE inline std::uint32_t fault_code(FaultKind kind, std::int64_t position) {
  return static_cast<std::uint32_t>(kind) << kFaultPositionBits |
         (position < std::int64_t{kLastFaultPosition} ? static_cast<std::uint32_t>(position)
                                                      : kLastFaultPosition);
}

}  // namespace gridwarp
