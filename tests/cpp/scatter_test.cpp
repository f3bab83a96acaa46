// The input's gradient on the CPU.
#include <atomic>
#include <limits>

#include "cpu/sampling.h"
#include "helpers.h"

namespace gridwarp::testing {
namespace {

std::atomic<std::int64_t> located = 0;

void count_and_locate(const Sampling& sampling, cpu::Coordinates<float> coordinates,
                      std::int64_t item, const cpu::PointSet& points, cpu::Taps<float>& taps,
                      const cpu::BoxRequest<float>* request) {
  located += points.count;
  cpu::kernels_for({}).float32.geometry.locate(sampling, coordinates, item, points, taps, request);
}

// How often, on average, a backward to both gradients locates each point of a scattered grid.
double times_located(std::int64_t side, int channels, int threads) {
  constexpr std::int64_t kPoints = 20'000;
  Random random(4);
  const Array grid = uniform({kPoints, 2}, 1, random);
  const Array upstream = uniform({kPoints, channels}, 1, random);
  const Array input = uniform({side, side, channels}, 1, random);
  const Array grad_input = blank({side, side, channels});
  const Array grad_grid = blank({kPoints, 2});
  const auto points_of = [](const Array& array, std::int64_t points, int width) {
    return interleaved_array(array.view().data, DType::float32, 1, points, width);
  };
  const auto image_of = [&](const Array& array) {
    return Image{points_of(array, side * side, channels), {channels, side * channels}};
  };
  const double scale = static_cast<double>(side - 1) / 2;
  const Sampling sampling{.rank = 2,
                          .batch = 1,
                          .channels = channels,
                          .points = kPoints,
                          .extent = {side, side, 1},
                          .coordinates = points_of(grid, kPoints, 2),
                          .scale = {scale, scale}};
  cpu::Kernels counting = cpu::kernels_for({});
  counting.float32.geometry.locate = count_and_locate;
  PlainExecutor executor(threads);
  located = 0;
  cpu::sample_backward(sampling, points_of(upstream, kPoints, channels), image_of(input),
                       image_of(grad_input), points_of(grad_grid, kPoints, 2),
                       {counting, cpu::Threads({.executor = &executor})});
  return static_cast<double>(located) / kPoints;
}

TEST(Scatter, OneLocationServesBothGradientsAndAllChannels) {
  for (const int threads : {1, 16}) {
    for (const int channels : {1, 40}) {
      EXPECT_EQ(times_located(16, channels, threads), 1);
      // A large image takes one more, to put the points in order, and a few at the tiles' borders.
      EXPECT_NEAR(times_located(256, channels, threads), 1.6, 0.65);
    }
  }
}

// The voxel is a whole image, whose chunks are merged; or lies in a tile of float32; or is added to
// directly. The last two must notice the pile.
TEST(Scatter, ManyPointsOnOneVoxelDoNotDrift) {
  using Accumulator = CpuStrategy::Accumulator;
  constexpr double kAllowed = 1e-5;  // of the summed magnitudes
  const Array grid = constant({1, 64, 64, 64, 3}, 0);
  const Array upstream = constant({1, 1, 64, 64, 64}, 0.1);
  const double exact = 262'144 * values_of(upstream)[0];
  for (const auto& [side, accumulator] : {std::pair(1, Accumulator::float64),
                                          {65, Accumulator::float32},
                                          {65, Accumulator::direct}}) {
    const Array input = constant({1, 1, side, side, side}, 1);
    const Array grad_input = blank(input.view().shape);
    StrategyProbe probe;
    if (accumulator == Accumulator::direct)
      probe.forced_on_cpu = {.order = CpuStrategy::Order::runs, .accumulator = accumulator};
    grid_sample_backward(upstream.view(), input.view(), grid.view(), {grad_input.view()}, {},
                         {.probe = &probe});
    EXPECT_EQ(probe.ran_on_cpu.at(0).accumulator, accumulator);
    EXPECT_NEAR(values_of(grad_input)[side * side * side / 2], exact, kAllowed * exact);
  }
}

// Half a pixel beyond the corner, a point has one tap inside, but its box has four pixels.
TEST(Scatter, AnInfiniteGradientReachesOnlyItsOwnTaps) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Array input = constant({1, 1, 3, 3}, 1);
  const Array grid = constant({1, 4, 4, 2}, -1);
  const Array upstream = constant({1, 1, 4, 4}, kInfinity);
  for (const Isa isa : available_isas()) {
    const Array grad_input = blank({1, 1, 3, 3});
    grid_sample_backward(upstream.view(), input.view(), grid.view(), {grad_input.view()}, {},
                         {.isa = isa});
    EXPECT_EQ(values_of(grad_input), (std::vector<double>{kInfinity, 0, 0, 0, 0, 0, 0, 0, 0}));
  }
}

// Items with few points are summed together, and each is a small part of their points.
TEST(Scatter, APileInAStackOfSmallItemsDoesNotDrift) {
  constexpr int kPoints = 500;
  const Array input = constant({4, 1, 7, 7}, 1);
  const Array grid = constant({4, 1, kPoints, 2}, 0);
  const Array upstream = constant({4, 1, 1, kPoints}, 0.1);
  const Array grad_input = blank({4, 1, 7, 7});
  StrategyProbe probe;
  grid_sample_backward(upstream.view(), input.view(), grid.view(), {grad_input.view()}, {},
                       {.probe = &probe});
  EXPECT_EQ(probe.ran_on_cpu.at(0).accumulator, CpuStrategy::Accumulator::float32);
  for (int item = 0; item < 4; ++item)
    EXPECT_EQ(values_of(grad_input)[item * 49 + 24], static_cast<float>(kPoints * double{0.1F}));
}

// It is cleared past the caches, a line at a time. Odd sides make the planes start within lines.
TEST(Scatter, ALargeSparseGradientIsZeroBesideItsPoint) {
  const Dims shape{1, 3, 901, 903};
  const std::int64_t pixels = shape[2] * shape[3];
  const Array grid = constant({1, 1, 1, 2}, 0);
  const Array upstream = constant({1, 3, 1, 1}, 2);
  const Array input = blank(shape);
  std::vector<double> expected(3 * pixels);
  for (int channel = 0; channel < 3; ++channel) expected[channel * pixels + pixels / 2] = 2;
  for (const Isa isa : available_isas()) {
    for (const Layout layout : {Layout::contiguous, Layout::channels_last}) {
      const Array grad_input(DType::float32, shape, layout, [](std::int64_t) { return 7; });
      grid_sample_backward(upstream.view(), input.view(), grid.view(), {grad_input.view()}, {},
                           {.isa = isa});
      EXPECT_TRUE(values_of(grad_input) == expected);
    }
  }
}

}  // namespace
}  // namespace gridwarp::testing
