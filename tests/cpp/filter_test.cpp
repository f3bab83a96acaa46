// A filter is only a table: these two are known to nothing but this test.
#include "core/filter.h"

#include <cmath>

#include "core/geometry.h"
#include "core/lane.h"
#include "helpers.h"

namespace gridwarp::testing {
namespace {

struct QuadraticSpline : FilterOf<3> {
  static constexpr Table kCoefficients{{0, 0, 0.5}, {0.5, 1, -1}};
};

struct QuinticSpline : FilterOf<6> {
  static constexpr double kUnit = 1.0 / 120;
  static constexpr Table kCoefficients{
      {0, 0, 0, 0, 0, kUnit},
      {kUnit, 5 * kUnit, 10 * kUnit, 10 * kUnit, 5 * kUnit, -5 * kUnit},
      {26 * kUnit, 50 * kUnit, 20 * kUnit, -20 * kUnit, -20 * kUnit, 10 * kUnit}};
};

// The B-spline of that degree at x, by de Boor's recursion.
double spline(int degree, double x) {  // NOLINT(misc-no-recursion)
  if (degree == 0) return x >= -0.5 && x < 0.5 ? 1 : 0;
  const double half = (degree + 1) / 2.0;
  return ((half + x) * spline(degree - 1, x + 0.5) + (half - x) * spline(degree - 1, x - 0.5)) /
         degree;
}

template <class Filter>
void expect_the_spline() {
  using L = Lane<double>;
  for (const double position : {-2.25, 0.0, 0.3, 4.5, 4.75, 10.2}) {
    const auto taps =
        geometry::axis_taps<L, Filter>(geometry::split<L>(position), {10, Padding::zeros});
    double weights[Filter::kTaps];
    double slopes[Filter::kTaps];
    geometry::weights<L, Filter>(taps.fraction, 0, weights);
    geometry::weights<L, Filter>(taps.fraction, 1, slopes);
    for (int tap = 0; tap < Filter::kTaps; ++tap) {
      const double x = position - taps.pixel[tap];
      EXPECT_NEAR(weights[tap], spline(Filter::kDegree, x), 1e-14) << position;
      EXPECT_NEAR(slopes[tap],
                  spline(Filter::kDegree - 1, x + 0.5) - spline(Filter::kDegree - 1, x - 0.5),
                  1e-14)
          << position;
    }
  }
}

TEST(Filters, ATableGivesTapsWeightsAndSlopes) {
  expect_the_spline<QuadraticSpline>();
  expect_the_spline<QuinticSpline>();
}

TEST(Filters, AnUnknownModeIsAnError) {
  expect_error("has no filter",
               [] { visit_filter(static_cast<Mode>(99), [](auto /*filter*/) {}); });
}

}  // namespace
}  // namespace gridwarp::testing
