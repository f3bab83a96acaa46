// From a position on one axis to its taps and their weights. Nothing here branches on a position.
//
// `L` is a lane type: a SIMD vector on a CPU, one number on a GPU. It has the types Real and Value,
// arithmetic and comparison operators on values, and splat, floor, abs, min, mul_add, select and
// both. Pixel indices are held as values too, which is exact below a third of kRoundingBias.
//
// Everything is a template on L, so that each instruction set gets code of its own.
#pragma once

#include <cstdint>
#include <limits>

#include "core/boundary.h"
#include "core/element.h"
#include "core/filter.h"
#include "gridwarp/pixels.h"

namespace gridwarp::geometry {

// A position, as the pixel at or below it and the distance from there.
template <class L>
struct Position {
  typename L::Value whole;
  typename L::Value fraction;
};

template <class L, class Filter>
struct AxisTaps {
  typename L::Value pixel[Filter::kTaps];  // one outside [0, extent) stands for the fill value
  typename L::Value fraction;              // the argument of weights()
  typename L::Value gain;                  // d fraction / d position: 1, -1 or 0
};

template <class L>
struct Axis {
  typename L::Real extent;
  Padding padding;
  bool avoids_fill = false;  // see Sampling::avoids_fill
};

template <class L>
GRIDWARP_PORTABLE Position<L> split(typename L::Value position) {
  const auto whole = L::floor(position);
  return {whole, position - whole};
}

// The fraction of a tiny negative position rounds up to 1.
template <class L>
GRIDWARP_PORTABLE typename L::Value below_one(typename L::Value fraction) {
  return L::min(fraction, L::splat(1 - std::numeric_limits<typename L::Real>::epsilon() / 2));
}

// Whether a position is within a cutoff. One that is not finite is not.
template <class L>
GRIDWARP_PORTABLE auto is_within(const Position<L>& position, typename L::Real extent,
                                 Cutoff cutoff) {
  // The fraction is only compared, since adding it to the whole would round.
  const auto fraction = below_one<L>(position.fraction);
  const auto to_first = L::splat(0) - position.whole;
  const auto to_last = L::splat(extent - 1) - position.whole;
  if (cutoff == Cutoff::center) return L::both(fraction >= to_first, fraction <= to_last);
  return L::both(fraction >= to_first - L::splat(0.5), fraction < to_last + L::splat(0.5));
}

// Nearest in the pixel functions. No rule moves a whole position to another pixel than its tap.
template <class L>
GRIDWARP_PORTABLE typename L::Value round_half_up(typename L::Value position) {
  const Position<L> parts = split<L>(position);
  return L::select(parts.fraction >= L::splat(0.5), parts.whole + L::splat(1), parts.whole);
}

// An odd number of taps is centred on the nearest pixel, so its pieces change at the half pixels.
// Nearest has a rounding of its own, in first_tap().
template <class L, class Filter>
GRIDWARP_PORTABLE Position<L> centred(const Position<L>& position) {
  if constexpr (Filter::kTaps % 2 == 0 || Filter::kTaps == 1) {
    return position;
  } else {
    const auto carry = L::select(position.fraction >= L::splat(0.5), L::splat(1), L::splat(0));
    return {position.whole + carry, below_one<L>(position.fraction + (L::splat(0.5) - carry))};
  }
}

// The first tap of a centred position, before any boundary rule. The others follow pixel by pixel.
template <class L, class Filter>
GRIDWARP_PORTABLE typename L::Value first_tap(const Position<L>& position) {
  if constexpr (Filter::kTaps == 1) {
    // The addition rounds half to even.
    const auto bias = L::splat(kRoundingBias<typename L::Real>);
    return (position.whole + position.fraction + bias) - bias;
  } else if constexpr (Filter::kLeadingTaps == 0) {
    return position.whole;
  } else {
    return position.whole - L::splat(Filter::kLeadingTaps);
  }
}

// The distance after which a periodic rule repeats.
template <class L>
GRIDWARP_PORTABLE typename L::Real period_of(const Axis<L>& axis) {
  if (axis.padding == Padding::wrap) return axis.extent;
  if (axis.padding == Padding::reflection) return 2 * axis.extent;
  return axis.extent > 1 ? 2 * (axis.extent - 1) : 1;
}

// In the reversed half of a period, pixel p is pixel turn_of(axis) - p.
template <class L>
GRIDWARP_PORTABLE typename L::Real turn_of(const Axis<L>& axis) {
  return axis.padding == Padding::reflection ? 2 * axis.extent - 1 : 2 * (axis.extent - 1);
}

// NaN becomes `low`.
template <class L>
GRIDWARP_PORTABLE typename L::Value clamp(typename L::Value value, typename L::Real low,
                                          typename L::Real high) {
  return L::select(value > L::splat(low), L::min(value, L::splat(high)), L::splat(low));
}

// An integer modulo `period`. The clamp holds integers that are too large to reduce exactly.
template <class L>
GRIDWARP_PORTABLE typename L::Value modulo(typename L::Value value, typename L::Real period) {
  const auto length = L::splat(period);
  auto rest = value - L::floor(value * L::splat(1 / period)) * length;
  rest = L::select(rest < L::splat(0), rest + length, rest);
  rest = L::select(rest >= length, rest - length, rest);
  return clamp<L>(rest, 0, period - 1);
}

// The boundary rule, for one tap.
template <class L>
GRIDWARP_PORTABLE typename L::Value bound(typename L::Value pixel, const Axis<L>& axis) {
  if (has_fill(axis.padding)) return pixel;
  if (!is_periodic(axis.padding)) return clamp<L>(pixel, 0, axis.extent - 1);
  const auto phase = modulo<L>(pixel, period_of(axis));
  if (joins_ends(axis.padding)) return phase;
  return L::min(phase, L::splat(turn_of(axis)) - phase);
}

// Replaces non-finite and far-off positions by whole ones that read the same. Returns the gain.
template <class L, class Filter>
GRIDWARP_PORTABLE typename L::Value clamp_far_off(Position<L>& position, const Axis<L>& axis) {
  using Limits = std::numeric_limits<typename L::Real>;
  const auto zero = L::splat(0);
  auto usable = L::abs(position.whole) < L::splat(Limits::infinity());
  if (!is_periodic(axis.padding)) {
    // From these pixels outward, the filter reads nothing but the fill value or the edge pixel.
    const typename L::Real low = -Filter::kRadius - (has_fill(axis.padding) ? 1 : 0);
    const typename L::Real high = axis.extent - 2 - low;
    usable = L::both(position.whole > L::splat(low), position.whole < L::splat(high));
    position.whole = clamp<L>(position.whole, low, high);
  } else {
    position.whole = L::select(usable, position.whole, zero);
  }
  const auto on_pixel = centred<L, Filter>({zero, zero}).fraction;
  position.fraction = L::select(usable, below_one<L>(position.fraction), on_pixel);
  return L::select(usable, L::splat(1), zero);
}

// Moves a position into [0, extent - 1] under a rule that folds. Returns the gain.
template <class L>
GRIDWARP_PORTABLE typename L::Value fold(Position<L>& position, const Axis<L>& axis) {
  const auto zero = L::splat(0);
  const auto one = L::splat(1);
  const auto last = L::splat(axis.extent - 1);
  auto gain = one;
  if (is_periodic(axis.padding)) {
    const auto phase = modulo<L>(position.whole, period_of(axis));
    const auto reversed = phase >= last;
    const auto borrow = L::select(position.fraction > zero, one, zero);
    position.whole = L::select(reversed, L::splat(turn_of(axis)) - phase - borrow, phase);
    position.fraction = L::select(reversed, borrow - position.fraction, position.fraction);
    gain = L::select(reversed, zero - one, one);
  }
  const auto between_ends =
      L::both(position.whole + position.fraction > zero, position.whole < last);
  position.whole = clamp<L>(position.whole, 0, axis.extent - 1);
  position.fraction = L::select(between_ends, position.fraction, zero);
  return L::select(between_ends, gain, zero);
}

// With a fraction of 0, only one tap has any weight, or all but the last of a spline's. The others
// move to the position's own pixel if they are outside.
template <class L, class Filter>
GRIDWARP_PORTABLE void keep_weightless_taps_inside(const Position<L>& position, const Axis<L>& axis,
                                                   AxisTaps<L, Filter>& taps) {
  const auto zero = L::splat(0);
  for (int tap = Filter::kIsSpline ? Filter::kTaps - 1 : 0; tap < Filter::kTaps; ++tap) {
    auto& pixel = taps.pixel[tap];
    const auto is_inside = L::both(pixel >= zero, pixel < L::splat(axis.extent));
    pixel = L::select(position.fraction > zero, pixel, L::select(is_inside, pixel, position.whole));
  }
}

// For a position that has been through centred().
template <class L, class Filter>
GRIDWARP_PORTABLE AxisTaps<L, Filter> centred_taps(Position<L> position, const Axis<L>& axis) {
  AxisTaps<L, Filter> taps{};  // an implicit constructor would lack Highway's target attribute
  taps.gain = clamp_far_off<L, Filter>(position, axis);
  const bool folded = folds<Filter>(axis.padding);
  if (folded) taps.gain = taps.gain * fold(position, axis);
  taps.fraction = position.fraction;
  const auto first = first_tap<L, Filter>(position);
  for (int tap = 0; tap < Filter::kTaps; ++tap) {
    const auto pixel = first + L::splat(static_cast<typename L::Real>(tap));
    // A position folded onto the last pixel keeps its second tap outside, with a weight of zero.
    taps.pixel[tap] = folded ? pixel : bound<L>(pixel, axis);
  }
  if (Filter::kTaps > 1 && axis.avoids_fill) keep_weightless_taps_inside(position, axis, taps);
  return taps;
}

template <class L, class Filter>
GRIDWARP_PORTABLE AxisTaps<L, Filter> axis_taps(const Position<L>& position, const Axis<L>& axis) {
  return centred_taps<L, Filter>(centred<L, Filter>(position), axis);
}

// One row of the filter's table at s, differentiated kOrder times and times kSign, by Horner's
// rule. Coefficients of 0 and 1 cost nothing.
template <class L, class Filter, int kRow, int kOrder, int kSign, int kExponent = 0>
GRIDWARP_PORTABLE typename L::Value polynomial(typename L::Value s) {
  constexpr auto kOwn =
      static_cast<typename L::Real>(kSign * coefficient_of<Filter>(kRow, kOrder, kExponent));
  if constexpr (kExponent + kOrder == Filter::kDegree) {
    return L::splat(kOwn);
  } else if constexpr (Filter::kDegree == 1 && kOwn == 0) {
    static_assert(coefficient_of<Filter>(kRow, 0, 1) == 1);
    return s;
  } else {
    const auto higher = polynomial<L, Filter, kRow, kOrder, kSign, kExponent + 1>(s);
    return kOwn == 0 ? higher * s : L::mul_add(higher, s, L::splat(kOwn));
  }
}

// The taps' weights, differentiated kOrder times by the fraction.
template <class L, class Filter, int kOrder = 0, int kRow = 0>
GRIDWARP_PORTABLE void weights(typename L::Value fraction,
                               typename L::Value (&result)[Filter::kTaps]) {
  constexpr int kSignBelow = kOrder % 2 == 0 ? 1 : -1;  // from the chain rule on 1 - fraction
  result[kRow] = polynomial<L, Filter, kRow, kOrder, kSignBelow>(L::splat(1) - fraction);
  result[Filter::kTaps - 1 - kRow] = polynomial<L, Filter, kRow, kOrder, 1>(fraction);
  if constexpr (kRow + 1 < Filter::kRadius) weights<L, Filter, kOrder, kRow + 1>(fraction, result);
}

// The same for any order up to the filter's degree. All higher derivatives are zero.
template <class L, class Filter, int kOrder = 0>
GRIDWARP_PORTABLE void weights(typename L::Value fraction, int order,
                               typename L::Value (&result)[Filter::kTaps]) {
  if constexpr (kOrder < Filter::kDegree) {
    if (order > kOrder) return weights<L, Filter, kOrder + 1>(fraction, order, result);
  }
  weights<L, Filter, kOrder>(fraction, result);
}

}  // namespace gridwarp::geometry
