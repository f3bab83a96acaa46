#include <atomic>

#include "cpu/sampling.h"
#include "helpers.h"

namespace gridwarp::testing {
namespace {

std::atomic<std::int64_t> evaluations = 0;

// Every pass of geometry over a point starts by finding its position.
void count_positions(const Sampling& sampling, cpu::Rows<float> coordinates, std::int64_t item,
                     const cpu::PointSet& points, cpu::Positions<float>& positions) {
  evaluations += points.count;
  cpu::kernels_for({}).float32.geometry.positions(sampling, coordinates, item, points, positions);
}

TEST(Scatter, MoreThreadsDoNotRepeatGeometry) {
  constexpr std::int64_t kSide = 64;
  constexpr std::int64_t kPoints = 100'000;
  Random random(4);
  const Array grid = uniform({kPoints, 3}, 1, random);
  const Array upstream = uniform({kPoints}, 1, random);
  const Array input = uniform({kSide, kSide, kSide}, 1, random);
  const Array grad_input = blank({kSide, kSide, kSide});
  const Array grad_grid = blank({kPoints, 3});
  const auto points_of = [](const Array& array, std::int64_t points, int channels) {
    return interleaved_array(array.view().data, DType::float32, 1, points, channels);
  };
  const auto image_of = [&](const Array& array) {
    return Image{points_of(array, kSide * kSide * kSide, 1), {1, kSide, kSide * kSide}};
  };
  const Sampling sampling{.rank = 3,
                          .batch = 1,
                          .channels = 1,
                          .points = kPoints,
                          .extent = {kSide, kSide, kSide},
                          .coordinates = points_of(grid, kPoints, 3),
                          .scale = {31.5, 31.5, 31.5}};
  cpu::Kernels counting = cpu::kernels_for({});
  counting.float32.geometry.positions = count_positions;

  const auto evaluations_on = [&](int threads) {
    PlainExecutor executor(threads);
    evaluations = 0;
    cpu::sample_backward(sampling, points_of(upstream, kPoints, 1), image_of(input),
                         image_of(grad_input), points_of(grad_grid, kPoints, 3),
                         {counting, cpu::Threads({.executor = &executor})});
    return evaluations.load();
  };
  const std::int64_t on_one = evaluations_on(1);
  EXPECT_GE(on_one, kPoints);
  EXPECT_LE(on_one, 4 * kPoints);  // to bin, to scatter, again at tile borders, and for the slope
  EXPECT_LE(evaluations_on(16), 2 * on_one);
}

// Once where private sums are merged, and once where the voxel lies in one tile of many.
TEST(Scatter, ManyPointsOnOneVoxelDoNotDrift) {
  constexpr double kAllowed = 1e-5;  // of the summed magnitudes
  for (const std::int64_t side : {1, 65}) {
    const Array input = constant({1, 1, side, side, side}, 1);
    const Array grid = constant({1, 64, 64, 64, 3}, 0);
    const Array upstream = constant({1, 1, 64, 64, 64}, 0.1);
    const Array grad_input = blank(input.view().shape);
    grid_sample_backward(upstream.view(), input.view(), grid.view(), {grad_input.view()});
    const double exact = 262'144 * values_of(upstream)[0];
    EXPECT_NEAR(values_of(grad_input)[side * side * side / 2], exact, kAllowed * exact);
  }
}

}  // namespace
}  // namespace gridwarp::testing
