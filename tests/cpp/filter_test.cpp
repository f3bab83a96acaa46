#include "core/filter.h"

#include "core/geometry.h"
#include "core/lane.h"
#include "helpers.h"
#include "reference/spline.h"

namespace gridwarp::testing {
namespace {

template <class Filter>
void expect_the_spline() {
  using L = Lane<double>;
  for (const double position : {-1.25, 0.0, 0.3, 4.5, 4.75, 10.2}) {
    const auto taps =
        geometry::axis_taps<L, Filter>(geometry::split<L>(position), {10, Padding::zeros});
    double weights[Filter::kTaps];
    double slopes[Filter::kTaps];
    geometry::weights<L, Filter>(taps.fraction, 0, weights);
    geometry::weights<L, Filter>(taps.fraction, 1, slopes);
    for (int tap = 0; tap < Filter::kTaps; ++tap) {
      const double x = position - taps.pixel[tap];
      EXPECT_NEAR(weights[tap], reference::b_spline(Filter::kDegree, x, 0), 1e-14) << position;
      EXPECT_NEAR(slopes[tap], reference::b_spline(Filter::kDegree, x, 1), 1e-14) << position;
    }
  }
}

TEST(Filters, ATableGivesTapsWeightsAndSlopes) {
  expect_the_spline<Spline2>();
  expect_the_spline<Spline3>();
  expect_the_spline<Spline4>();
  expect_the_spline<Spline5>();
}

TEST(Filters, AnUnknownModeIsAnError) {
  expect_error("has no filter",
               [] { visit_filter(static_cast<Mode>(99), [](auto /*filter*/) {}); });
}

}  // namespace
}  // namespace gridwarp::testing
