// Positions at and around the constants that the kernels' arithmetic uses, where a test by the bits
// of a number, or a conversion to an integer, could go wrong.
#pragma once

#include <array>
#include <cstdint>

#include "core/element.h"

namespace gridwarp::conformance {

// A path is chosen for a whole vector of points, so a position matters where so many have it.
inline constexpr std::int64_t kWidestVector = 16;

inline constexpr std::array<double, 8> kCriticalSizes{0,
                                                      kRoundingBias<float> / 3.0,
                                                      kRoundingBias<float>,
                                                      2.0 * kRoundingBias<float>,
                                                      0x1p29,
                                                      0x1p31,
                                                      kRoundingBias<double>,
                                                      2 * kRoundingBias<double>};
inline constexpr std::array<double, 7> kCriticalSteps{0, 1, -1, 2, -2, 4, -4};
inline constexpr std::int64_t kCriticalPositions =
    2 * kCriticalSizes.size() * kCriticalSteps.size();

inline double critical_position(std::int64_t index) {
  const auto number = static_cast<std::size_t>(index % kCriticalPositions);
  const double size = kCriticalSizes.at(number / 2 / kCriticalSteps.size());
  return (number % 2 == 0 ? size : -size) + kCriticalSteps.at(number / 2 % kCriticalSteps.size());
}

}  // namespace gridwarp::conformance
