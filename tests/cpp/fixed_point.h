// What every back end that sums in fixed point must show.
#pragma once

#include <cmath>
#include <limits>

#include "helpers.h"

namespace gridwarp::testing {

inline void expect_separate_scales(const Context& context) {
  const double sizes[] = {0x1p100, 0x1p-100, 1, 0x1p-30};
  const Array upstream(DType::float32, {2, 2, 64}, Layout::contiguous,
                       [&](std::int64_t at) { return sizes[at / 64]; });
  const Array input = constant({2, 2, 1}, 0);
  const Array gradient = blank({2, 2, 1});
  grid_sample_backward(upstream.view(), input.view(), constant({2, 64, 1}, 0).view(),
                       {gradient.view()}, {}, context);
  EXPECT_EQ(values_of(gradient), (std::vector<double>{0x1p106, 0x1p-94, 64, 0x1p-24}));
}

inline void expect_signed_infinities(const Context& context) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double terms[] = {kInfinity, -5, -kInfinity, 5, kInfinity, -kInfinity, -3, 1};
  const Array upstream(DType::float32, {1, 4, 2}, Layout::contiguous,
                       [&](std::int64_t at) { return terms[at]; });
  const Array gradient = blank({1, 4, 1});
  grid_sample_backward(upstream.view(), constant({1, 4, 1}, 0).view(),
                       constant({1, 2, 1}, 0).view(), {gradient.view()}, {}, context);
  const std::vector<double> sums = values_of(gradient);
  EXPECT_EQ(sums[0], kInfinity);
  EXPECT_EQ(sums[1], -kInfinity);
  EXPECT_TRUE(std::isnan(sums[2]));
  EXPECT_EQ(sums[3], -2);
}

}  // namespace gridwarp::testing
