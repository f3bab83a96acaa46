// The ways to add terms to the input gradient. Each has a type of Accumulator, encodes a term as
// one, and adds that to another in shared or global memory.
#pragma once

#include <cmath>

#include "core/fixed_point.h"
#include "gpu/sampling/point.h"

namespace gridwarp::GRIDWARP_GPU {

// For a call that wants no input gradient.
struct NoSum {
  using Accumulator = char;
};

// Rounds at each addition, so the result depends on their order.
template <class Real>
struct FloatSum {
  using Accumulator = Real;

  [[nodiscard]] GRIDWARP_DEVICE int shift_of(std::int64_t /*item*/,
                                             std::int64_t /*channel*/) const {
    return 0;
  }
  [[nodiscard]] GRIDWARP_DEVICE Accumulator encode(Real term, int /*shift*/) const { return term; }
  GRIDWARP_DEVICE static void add(Accumulator* to, Accumulator term) { atomicAdd(to, term); }
};

// Keeps what each addition rounds away, which the atomic's old value reveals. So many terms on one
// pixel do not drift, for the price of a second atomic.
struct PairSum : FloatSum<FloatPair> {
  GRIDWARP_DEVICE static void add(FloatPair* to, FloatPair term) {
    const FloatPair before = add_parts(to, term);
    // A `low` that kept growing would drift in its turn, so it is carried into `high`.
    if (!(std::fabs(before.low) > 0x1p-20F * std::fabs(before.high))) return;
    const float carry = atomicExch(&to->low, 0.0F);
    if (std::isfinite(carry)) add_parts(to, carry);
  }

 private:
  // Returns the old value of each part that it changes.
  GRIDWARP_DEVICE static FloatPair add_parts(FloatPair* to, FloatPair term) {
    const float high = atomicAdd(&to->high, term.high);
    const float error = exact_sum(high, term.high).low + term.low;
    return {high, error == 0 ? 0 : atomicAdd(&to->low, error)};
  }
};

// See src/core/fixed_point.h. For float64, a second pass sums what the first has rounded away.
template <class Real>
struct FixedSum {
  using Accumulator = unsigned long long;  // the type that atomicAdd takes
  static constexpr Accumulator kFlags = fixed_point::kPlusInfinity | fixed_point::kMinusInfinity;

  [[nodiscard]] GRIDWARP_DEVICE int shift_of(std::int64_t item, std::int64_t channel) const {
    return fraction_bits - (exponents[item * item_stride + channel] - fixed_point::kExponentBias);
  }

  [[nodiscard]] GRIDWARP_DEVICE Accumulator encode(Real term, int shift) const {
    if (!std::isfinite(term)) {
      return term > 0   ? fixed_point::kPlusInfinity
             : term < 0 ? fixed_point::kMinusInfinity
                        : kFlags;
    }
    Real scaled = std::ldexp(term, shift);
    if (sizeof(Real) == 8 && is_remainder)
      scaled = std::ldexp(scaled - std::rint(scaled), remainder_bits);
    return static_cast<Accumulator>(static_cast<std::int64_t>(std::rint(scaled)))
           << fixed_point::kFlagBits;
  }

  GRIDWARP_DEVICE static void add(Accumulator* to, Accumulator term) {
    if ((term & kFlags) != 0) atomicOr(to, term & kFlags);
    if ((term & ~kFlags) != 0) atomicAdd(to, term & ~kFlags);
  }

  [[nodiscard]] GRIDWARP_DEVICE Real decode(Accumulator total, Accumulator remainder,
                                            int shift) const {
    constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
    if ((total & kFlags) == kFlags) return std::numeric_limits<Real>::quiet_NaN();
    if ((total & kFlags) != 0)
      return (total & fixed_point::kPlusInfinity) != 0 ? kInfinity : -kInfinity;
    const auto value_of = [](Accumulator bits) {
      return static_cast<Real>(static_cast<std::int64_t>(bits) >> fixed_point::kFlagBits);
    };
    return std::ldexp(value_of(total) + std::ldexp(value_of(remainder), -remainder_bits), -shift);
  }

  const int* exponents;
  std::int64_t item_stride;  // 0 where the batch is summed
  int fraction_bits;
  int remainder_bits;
  bool is_remainder = false;
};

// Finds the scale of each channel of each item of the input gradient.
template <class Real>
FixedSum<Real> plan_fixed_sum(Queue& queue, const Sampling& sampling, const Strided& grad_output,
                              std::int64_t gradient_batch);

// These round the sums, which lie as in the gradient's dense twin, into the gradient.
template <class Real, class Accumulator>
void finish(Queue& queue, const Accumulator* sums, const Strided& gradient);

template <class Real>
void finish(Queue& queue, const FixedSum<Real>& sum, const unsigned long long* sums,
            const unsigned long long* remainders, const Strided& gradient);

}  // namespace gridwarp::GRIDWARP_GPU
