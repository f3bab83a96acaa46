// The tiled backward, and its deterministic form.
#include <cmath>
#include <numbers>
#include <numeric>

#include "fixed_point.h"
#include "fixture.h"
#include "reference/grid_sample.h"

namespace gridwarp::testing {
namespace {

// In the grid's units: a zoom and a turn about z, and then a shift.
struct Motion {
  const char* name;
  double zoom_x = 1;
  double zoom = 1;
  double degrees = 0;
  double shift = 0;
  double noise = 0;
};

// `side` points along each axis, which at a zoom of 1 are one pixel of `image_side` apart.
Array moved_grid(int rank, std::int64_t side, std::int64_t image_side, const Motion& motion,
                 Random& random) {
  return {
      DType::float32, cube({1}, rank, side, rank), Layout::contiguous, [&](std::int64_t element) {
        const std::int64_t point = element / rank;
        const auto along = [&](std::int64_t index) {
          return static_cast<double>(2 * (index % side) - side + 1) /
                 static_cast<double>(image_side);
        };
        const double x = along(point) * motion.zoom_x;
        const double y = along(point / side) * motion.zoom;
        const double angle = motion.degrees * std::numbers::pi / 180;
        const double moved[] = {x * std::cos(angle) - y * std::sin(angle),
                                x * std::sin(angle) + y * std::cos(angle),
                                along(point / side / side) * motion.zoom};
        const double ripple = std::sin(40 * x + 30 * y) / static_cast<double>(image_side);
        return moved[element % rank] + motion.shift + ripple + motion.noise * random.between(-1, 1);
      }};
}

// The lean kernels and the general ones each have a tile.
class Tiles : public OnHarness, public ::testing::WithParamInterface<Strategy> {
 protected:
  Tiles() { probe.forced = GetParam(); }
  void TearDown() override { EXPECT_TRUE(probe.has_run(GetParam())); }

  // Holds both gradients to the reference. Returns the taps inside the image: a plain backward
  // makes one global atomic for each.
  double expect_right(const Array& input, const Array& grid, const GridSampleOptions& options,
                      bool deterministic = false) {
    const Array upstream = uniform(grid_sample_output_shape(input.view(), grid.view()), 1, random);
    const Array grad_input(DType::float32, input.view().shape, layout);
    const Array grad_grid = blank(grid.view().shape);
    grid_sample_backward(upstream.view(), input.view(), grid.view(),
                         {grad_input.view(), grad_grid.view()}, options, staged(deterministic));
    const auto exact = reference::grid_sample(input.view(), grid.view(), upstream.view(), options);
    const std::int64_t points =
        reference::element_count(upstream.view().shape) / input.view().shape[1];
    const double step =
        deterministic ? conformance::fixed_point_step(points, 1, DType::float32) : 0;
    EXPECT_EQ(conformance::Expected(exact.grad_input, DType::float32, DType::float32, step)
                  .mismatch(grad_input.view()),
              "");
    EXPECT_EQ(conformance::Expected(exact.grad_grid, DType::float32, DType::float32)
                  .mismatch(grad_grid.view()),
              "");
    return std::reduce(exact.grad_input.terms.values.begin(), exact.grad_input.terms.values.end());
  }

  Array image(int rank, std::int64_t channels, std::int64_t side) {
    return {DType::float32, cube({1, channels}, rank, side), layout,
            [&](std::int64_t) { return random.between(-1, 1); }};
  }

  Random random{11};
  Layout layout = Layout::contiguous;
};

TEST_P(Tiles, NoTapIsDroppedWhereverTheGridPoints) {
  const Motion motions[] = {{"flip", -1},
                            {"half turn", 1, 1, 180},
                            {"rotation", 1, 1, 40},
                            {"zoom in", 0.1, 0.1},
                            {"zoom out", 3.3, 3.3},
                            {"zoom out and rotation", 2.5, 2.5, 45},
                            {"large shift", 1, 1, 0, 0.8},
                            {"shift by periods", 1, 1, 0, 7},
                            {"jitter", 1, 1, 0, 0, 0.25},
                            {"random", 0, 0, 0, 0, 1.1}};
  for (const int rank : {2, 3}) {
    const std::int64_t side = rank == 2 ? 150 : 40;
    const Array input = image(rank, 1, side);
    for (const Motion& motion : motions) {
      const Array grid = moved_grid(rank, rank == 2 ? 45 : 13, side, motion, random);
      for (const Mode mode : {Mode::nearest, Mode::linear, Mode::cubic}) {
        SCOPED_TRACE(std::to_string(rank) + "d " + motion.name + ' ' + std::string(name_of(mode)));
        schedule.reverse_threads = !schedule.reverse_threads;
        expect_right(input, grid, {mode, Padding::zeros});
        if (GetParam() == Strategy::general) {
          expect_right(input, grid, {mode, Padding::wrap}, true);
        } else {
          expect_right(input, grid, {mode, Padding::border});
        }
      }
    }
  }
}

TEST_P(Tiles, TheGridGradientSumsAllChunksOfChannels) {
  for (const Layout order : {Layout::contiguous, Layout::channels_last}) {
    layout = order;
    for (const std::int64_t channels : {1, 4, 5, 67}) {
      SCOPED_TRACE(std::to_string(channels) + " channels, " + std::string(name_of(layout)));
      // Enough points that planar channels are not spread over lanes, and few enough that they are.
      for (const std::int64_t side : {channels < 67 ? 270 : 100, 12}) {
        expect_right(image(2, channels, side), moved_grid(2, side, side, {"", 1, 1, 10}, random),
                     {});
      }
      expect_right(image(3, channels, 14), moved_grid(3, 14, 14, {"", 1, 1, 10}, random), {});
      expect_right(image(3, channels, 6), moved_grid(3, 6, 6, {"", 1, 1, 10}, random),
                   {Mode::cubic});
    }
  }
}

TEST_P(Tiles, ASmoothWarpNeedsAtMostFortyPercentOfThePlainAtomics) {
  const auto share = [&](const Array& input, const Motion& motion, std::int64_t side) {
    schedule.global_atomics = 0;
    const double plain =
        expect_right(input, moved_grid(2, side, input.view().shape[2], motion, random), {});
    std::cout << motion.name << ", " << input.view().shape[1] << ' ' << name_of(layout)
              << " channels: " << schedule.global_atomics << " atomics of " << plain << '\n';
    return static_cast<double>(schedule.global_atomics) / plain;
  };
  const Array planar = image(2, 3, 1024);
  for (const double shift : {0.0, 0.0123, -0.37, 0.7})
    EXPECT_LE(share(planar, {"shift", 1, 1, 0, shift}, 256), 0.4);
  // Where no pixels are shared, the count is the plain one.
  EXPECT_GE(share(planar, {"random", 0, 0, 0, 0, 1}, 64), 0.99);
  layout = Layout::channels_last;
  EXPECT_LE(share(image(2, 32, 200), {"shift", 1, 1, 0, 0.31}, 64), 0.4);
}

TEST_P(Tiles, OnlyTheDeterministicSumIgnoresTheOrderOfBlocks) {
  const Array input = image(2, 3, 9);
  const Array grid = uniform({1, 64, 64, 2}, 1, random);
  const Array upstream = uniform({1, 3, 64, 64}, 1, random);
  const auto gradient = [&](bool deterministic, std::uint64_t seed) {
    schedule.block_seed = seed;
    Array result = blank(input.view().shape);
    grid_sample_backward(upstream.view(), input.view(), grid.view(), {result.view()}, {},
                         staged(deterministic));
    return result;
  };
  EXPECT_TRUE(gradient(true, 1).has_same_bytes(gradient(true, 2)));
  EXPECT_FALSE(gradient(false, 1).has_same_bytes(gradient(false, 2)));
}

TEST_P(Tiles, ManyEqualTermsOnOnePixelDoNotDrift) {
  constexpr std::int64_t kSide = 512;
  for (const int rank : {1, 2}) {
    const Dims points = rank == 1 ? Dims{1, kSide * kSide, 1} : Dims{1, kSide, kSide, 2};
    const Array input = constant(cube({1, 1}, rank, 1), 0);
    const Array grid = constant(points, 0);
    const Array upstream = constant(grid_sample_output_shape(input.view(), grid.view()), 0.1F);
    const Array gradient = blank(input.view().shape);
    const GridSampleGradients gradients{on_gpu(gradient)};
    std::vector<std::byte> scratch(grid_sample_backward_scratch_bytes(
        on_gpu(upstream), on_gpu(input), on_gpu(grid), gradients, {}, {.probe = &probe}));
    EXPECT_EQ(scratch.empty(), rank > 1);
    grid_sample_backward(on_gpu(upstream), on_gpu(input), on_gpu(grid), gradients, {},
                         {.scratch = scratch, .probe = &probe});
    EXPECT_NEAR(values_of(gradient)[0] / (kSide * kSide * 0.1), 1, 2e-5);
  }
}

INSTANTIATE_TEST_SUITE_P(Of, Tiles, ::testing::Values(Strategy::general, Strategy::tile),
                         [](const auto& each) { return std::string(name_of(each.param)); });

// The points alternate between the ends, so no tile holds them all.
TEST_F(OnHarness, ManyEqualTermsOnTheEndsOfALineDoNotDrift) {
  constexpr std::int64_t kPoints = 1 << 19;
  const Array input = constant({1, 1, 20'000}, 0);
  const Array grid(DType::float32, {1, kPoints, 1}, Layout::contiguous,
                   [](std::int64_t at) { return at % 2 == 0 ? -2 : 2; });
  const Array gradient = blank(input.view().shape);
  grid_sample_backward(constant({1, 1, kPoints}, 0.1F).view(), input.view(), grid.view(),
                       {gradient.view()}, {.padding = Padding::border}, staged());
  const std::vector<double> sums = values_of(gradient);
  EXPECT_FLOAT_EQ(sums.front(), 0.05F * kPoints);
  EXPECT_FLOAT_EQ(sums.back(), 0.05F * kPoints);
}

TEST_F(OnHarness, EachChannelOfEachItemHasItsOwnFixedPointScale) {
  expect_separate_scales(staged(true));
}

TEST_F(OnHarness, AFixedPointSumKeepsTheSignOfAnInfinity) {
  expect_signed_infinities(staged(true));
}

}  // namespace
}  // namespace gridwarp::testing
