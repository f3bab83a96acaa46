// From a position on one axis to its taps and their weights. Nothing here branches on a position.
//
// `L` is a lane type: a SIMD vector on a CPU, one number on a GPU. It has the types Real and Value,
// arithmetic and comparison operators on values, and splat, floor, abs, min, max, select and both.
// Pixel indices are held as values too, which is exact below a third of kRoundingBias.
//
// Everything is a template on L, so that each instruction set gets code of its own.
#pragma once

#include <cstdint>
#include <limits>

#include "core/element.h"
#include "gridwarp/grid_sample.h"

namespace gridwarp::geometry {

// A position, as the pixel at or below it and the distance from there.
template <class L>
struct Cell {
  typename L::Value whole;
  typename L::Value fraction;
};

// kTaps is 1 for nearest, 2 for linear and 4 for cubic.
template <class L, int kTaps>
struct AxisTaps {
  typename L::Value pixel[kTaps];  // a pixel outside [0, extent) stands for the fill value
  typename L::Value fraction;      // the argument of weights()
  typename L::Value gain;          // d fraction / d position: 1, -1 or 0
};

template <class L>
struct Axis {
  typename L::Real extent;
  Padding padding;
  bool avoids_fill = false;  // see Sampling::avoids_fill
};

template <class L>
GRIDWARP_PORTABLE Cell<L> split(typename L::Value position) {
  const auto whole = L::floor(position);
  return {whole, position - whole};
}

// Nearest in the pixel functions. No rule moves a whole position to another pixel than its tap.
template <class L>
GRIDWARP_PORTABLE typename L::Value round_half_up(typename L::Value position) {
  const Cell<L> cell = split<L>(position);
  return cell.whole + L::select(cell.fraction >= L::splat(0.5), L::splat(1), L::splat(0));
}

// The first tap, before any boundary rule. The others follow it pixel by pixel.
template <class L, int kTaps>
GRIDWARP_PORTABLE typename L::Value first_tap(const Cell<L>& cell) {
  if constexpr (kTaps == 1) {
    const auto bias = L::splat(kRoundingBias<typename L::Real>);
    return (cell.whole + cell.fraction + bias) - bias;
  } else if constexpr (kTaps == 2) {
    return cell.whole;
  } else {
    return cell.whole - L::splat(1);
  }
}

// Whether the rule moves the position itself into the array, for nearest and linear.
template <class L>
GRIDWARP_PORTABLE bool folds(const Axis<L>& axis) {
  return axis.padding != Padding::zeros && axis.padding != Padding::wrap;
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
  if (axis.padding == Padding::zeros) return pixel;
  if (axis.padding == Padding::border) return clamp<L>(pixel, 0, axis.extent - 1);
  const auto phase = modulo<L>(pixel, period_of(axis));
  if (axis.padding == Padding::wrap) return phase;
  return L::min(phase, L::splat(turn_of(axis)) - phase);
}

// Replaces non-finite and far-off positions by whole ones that read the same. Returns the gain.
template <class L>
GRIDWARP_PORTABLE typename L::Value tame(Cell<L>& cell, const Axis<L>& axis) {
  using Limits = std::numeric_limits<typename L::Real>;
  const auto zero = L::splat(0);
  auto usable = L::abs(cell.whole) < L::splat(Limits::infinity());
  if (axis.padding == Padding::zeros || axis.padding == Padding::border) {
    // From these cells outward, even cubic reads nothing but the fill value or the edge pixel.
    const typename L::Real low = axis.padding == Padding::zeros ? -3 : -2;
    const typename L::Real high = axis.extent - 2 - low;
    usable = L::both(cell.whole > L::splat(low), cell.whole < L::splat(high));
    cell.whole = clamp<L>(cell.whole, low, high);
  } else {
    cell.whole = L::select(usable, cell.whole, zero);
  }
  // The fraction of a tiny negative position rounds up to 1.
  const auto below_one = L::splat(1 - Limits::epsilon() / 2);
  cell.fraction = L::select(usable, L::min(cell.fraction, below_one), zero);
  return L::select(usable, L::splat(1), zero);
}

// Moves a position into [0, extent - 1] under a rule that folds. Returns the gain.
template <class L>
GRIDWARP_PORTABLE typename L::Value fold(Cell<L>& cell, const Axis<L>& axis) {
  const auto zero = L::splat(0);
  const auto one = L::splat(1);
  const auto last = L::splat(axis.extent - 1);
  auto gain = one;
  if (axis.padding != Padding::border) {
    const auto phase = modulo<L>(cell.whole, period_of(axis));
    const auto reversed = phase >= last;
    const auto borrow = L::select(cell.fraction > zero, one, zero);
    cell.whole = L::select(reversed, L::splat(turn_of(axis)) - phase - borrow, phase);
    cell.fraction = L::select(reversed, borrow - cell.fraction, cell.fraction);
    gain = L::select(reversed, zero - one, one);
  }
  const auto between_ends = L::both(cell.whole + cell.fraction > zero, cell.whole < last);
  cell.whole = clamp<L>(cell.whole, 0, axis.extent - 1);
  cell.fraction = L::select(between_ends, cell.fraction, zero);
  return L::select(between_ends, gain, zero);
}

// On a whole position, only one tap has any weight. The others move to that pixel if they are
// outside.
template <class L, int kTaps>
GRIDWARP_PORTABLE void keep_weightless_taps_inside(const Cell<L>& cell, const Axis<L>& axis,
                                                   AxisTaps<L, kTaps>& taps) {
  const auto zero = L::splat(0);
  for (auto& pixel : taps.pixel) {
    const auto is_inside = L::both(pixel >= zero, pixel < L::splat(axis.extent));
    pixel = L::select(cell.fraction > zero, pixel, L::select(is_inside, pixel, cell.whole));
  }
}

template <class L, int kTaps>
GRIDWARP_PORTABLE AxisTaps<L, kTaps> axis_taps(Cell<L> cell, const Axis<L>& axis) {
  AxisTaps<L, kTaps> taps{};  // an implicit constructor would lack Highway's target attribute
  taps.gain = tame(cell, axis);
  const bool folded = kTaps <= 2 && folds(axis);
  if (folded) taps.gain = taps.gain * fold(cell, axis);
  taps.fraction = cell.fraction;
  const auto first = first_tap<L, kTaps>(cell);
  for (int tap = 0; tap < kTaps; ++tap) {
    const auto pixel = first + L::splat(static_cast<typename L::Real>(tap));
    // A position folded onto the last pixel keeps its second tap outside, with a weight of zero.
    taps.pixel[tap] = folded ? pixel : bound<L>(pixel, axis);
  }
  if (kTaps > 1 && axis.avoids_fill) keep_weightless_taps_inside(cell, axis, taps);
  return taps;
}

// The weights of the two cubic taps on one side of a position, from the distance t to the nearer,
// differentiated `order` times by t. Keys' kernel with A = -0.75.
template <class L>
GRIDWARP_PORTABLE void keys_side(typename L::Value t, int order, typename L::Value& near,
                                 typename L::Value& far) {
  if (order == 0) {
    const auto rest = L::splat(1) - t;
    // Factored, so that a weight near zero keeps its relative precision.
    near = rest * ((L::splat(-1.25) * t + L::splat(1)) * t + L::splat(1));
    far = L::splat(-0.75) * t * rest * rest;
  } else if (order == 1) {
    near = (L::splat(3.75) * t - L::splat(4.5)) * t;
    far = (L::splat(-2.25) * t + L::splat(3)) * t - L::splat(0.75);
  } else if (order == 2) {
    near = L::splat(7.5) * t - L::splat(4.5);
    far = L::splat(-4.5) * t + L::splat(3);
  } else {
    near = L::splat(7.5);
    far = L::splat(-4.5);
  }
}

// The taps' weights, differentiated `order` times by the fraction. Requires order < kTaps; all
// higher derivatives are zero.
template <class L, int kTaps>
GRIDWARP_PORTABLE void weights(typename L::Value fraction, int order,
                               typename L::Value (&result)[kTaps]) {
  const auto one = L::splat(1);
  if constexpr (kTaps == 1) {
    result[0] = one;
  } else if constexpr (kTaps == 2) {
    result[0] = order == 0 ? one - fraction : L::splat(-1);
    result[1] = order == 0 ? fraction : one;
  } else {
    keys_side<L>(fraction, order, result[1], result[0]);
    keys_side<L>(one - fraction, order, result[2], result[3]);
    if (order % 2 == 1) {
      result[2] = L::splat(0) - result[2];
      result[3] = L::splat(0) - result[3];
    }
  }
}

}  // namespace gridwarp::geometry
