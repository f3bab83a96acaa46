// The format in which GPUs sum an input gradient when the order of the sum must not matter.
//
// Each channel of each item has a scale of its own, from the greatest exponent E that a term's
// factors have. A term times 2^(fraction_bits - E) is rounded to an integer, and added to a 64-bit
// accumulator. A term that is not finite sets a flag instead:
//
//   | the sum, in two's complement: 62 | -infinity: 1 | +infinity: 1 |
#pragma once

#include <bit>
#include <cstdint>

#include "core/sampling.h"

namespace gridwarp::fixed_point {

inline constexpr int kFlagBits = 2;
inline constexpr unsigned kPlusInfinity = 1;  // both flags together are NaN
inline constexpr unsigned kMinusInfinity = 2;

// Exponents are kept with this added, so that zeroed memory holds the least.
inline constexpr int kExponentBias = 1 << 14;

// Leaves room for the sign, the flags, a term from each point, and weights whose sizes add up to 4.
inline int fraction_bits(std::int64_t points) {
  return 63 - kFlagBits - 2 - static_cast<int>(std::bit_width(static_cast<std::uint64_t>(points)));
}

inline int fraction_bits(const Sampling& sampling, std::int64_t gradient_batch) {
  return fraction_bits(sampling.points * (sampling.batch / gradient_batch));
}

}  // namespace gridwarp::fixed_point
