// The interpolation filters. Each is a type with a number of taps and a table of coefficients, and
// all else about it follows from those.
//
// A filter is symmetric, so its table has the taps on one side, from the outermost inward. A row is
// the polynomial for that tap's weight, from the constant term up. Its argument is the position's
// fraction for the taps above the position, and 1 - fraction for those below. In this form, a
// weight that goes to zero keeps its relative precision.
#pragma once

#include <string>

#include "gridwarp/error.h"
#include "gridwarp/grid_sample.h"

namespace gridwarp {

template <int kCount>
struct FilterOf {
  static constexpr int kTaps = kCount;
  static constexpr int kDegree = kTaps - 1;
  static constexpr int kLeadingTaps = (kTaps - 1) / 2;  // before the position's whole pixel
  static constexpr int kRadius = (kTaps + 1) / 2;       // no tap is further from the position
  static constexpr bool kIsSpline = false;

  using Table = double[(kTaps + 1) / 2][kDegree + 1];
};

struct Nearest : FilterOf<1> {
  static constexpr Table kCoefficients{{1}};
};

struct Linear : FilterOf<2> {
  static constexpr Table kCoefficients{{0, 1}};
};

// Keys' kernel with A = -0.75.
struct Cubic : FilterOf<4> {
  static constexpr Table kCoefficients{{0, 0, -0.75, 0.75}, {0, 0.75, 1.5, -1.25}};
};

// The B-splines. They weigh coefficients, and not pixels: see core/prefilter.h.
template <int kCount>
struct SplineOf : FilterOf<kCount> {
  static constexpr bool kIsSpline = true;
};

struct Spline2 : SplineOf<3> {
  static constexpr Table kCoefficients{{0, 0, 0.5}, {0.5, 1, -1}};
};

struct Spline3 : SplineOf<4> {
  static constexpr Table kCoefficients{{0, 0, 0, 1.0 / 6}, {1.0 / 6, 0.5, 0.5, -0.5}};
};

struct Spline4 : SplineOf<5> {
  static constexpr Table kCoefficients{{0, 0, 0, 0, 1.0 / 24},
                                       {1.0 / 24, 1.0 / 6, 0.25, 1.0 / 6, -1.0 / 6},
                                       {11.0 / 24, 0.5, -0.25, -0.5, 0.25}};
};

struct Spline5 : SplineOf<6> {
  static constexpr Table kCoefficients{
      {0, 0, 0, 0, 0, 1.0 / 120},
      {1.0 / 120, 1.0 / 24, 1.0 / 12, 1.0 / 12, 1.0 / 24, -1.0 / 24},
      {13.0 / 60, 5.0 / 12, 1.0 / 6, -1.0 / 6, -1.0 / 6, 1.0 / 12}};
};

inline constexpr int kMaxTaps = Spline5::kTaps;

constexpr bool is_spline(Mode mode) { return mode >= Mode::spline2 && mode <= Mode::spline5; }

// The one place where a mode becomes a filter. Returns visit(Filter()).
template <class Visit>
decltype(auto) visit_filter(Mode mode, const Visit& visit) {
  switch (mode) {
    case Mode::nearest: return visit(Nearest());
    case Mode::linear:
    case Mode::label:  // a vote by the linear weights
      return visit(Linear());
    case Mode::cubic: return visit(Cubic());
    case Mode::spline2: return visit(Spline2());
    case Mode::spline3: return visit(Spline3());
    case Mode::spline4: return visit(Spline4());
    case Mode::spline5: return visit(Spline5());
  }
  throw ArgumentError("mode " + std::to_string(static_cast<int>(mode)) + " has no filter");
}

constexpr int power(int base, int exponent) {
  return exponent == 0 ? 1 : base * power(base, exponent - 1);
}

// The coefficient of s^exponent in one row of the table, once differentiated `order` times.
template <class Filter>
constexpr double coefficient_of(int row, int order, int exponent) {
  double value = Filter::kCoefficients[row][exponent + order];
  for (int factor = exponent + 1; factor <= exponent + order; ++factor) value *= factor;
  return value;
}

}  // namespace gridwarp
