#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <tuple>

#include "helpers.h"

namespace gridwarp::testing {
namespace {

void for_each_option(const std::function<void(int, const GridSampleOptions&)>& visit) {
  for (const int rank : {1, 2, 3}) {
    for (const Mode mode : {Mode::nearest, Mode::linear, Mode::cubic}) {
      for (int padding = 0; padding <= static_cast<int>(Padding::wrap); ++padding) {
        for (const bool align : {false, true})
          visit(rank, {mode, static_cast<Padding>(padding), align});
      }
    }
  }
}

bool all_finite(const Array& array) {
  return std::ranges::all_of(values_of(array), [](double value) { return std::isfinite(value); });
}

// The input lies among NaNs, so a read beside it shows even without a sanitizer.
TEST(Properties, AnyBitPatternAsACoordinateStaysInsideTheArrays) {
  Random random(2);
  for_each_option([&](int rank, const GridSampleOptions& options) {
    const Dims shape = cube({1, random.pick({1, 4})}, rank, random.pick({1, 2, 5}));
    const Layout layout = random.pick({Layout::cropped, Layout::channels_last});
    const Array input(DType::float32, shape, layout,
                      [&](std::int64_t) { return random.between(1, 2); });
    const DType type =
        random.pick({DType::float16, DType::bfloat16, DType::float32, DType::float64});
    const Array grid = blank(cube({1}, rank, rank == 1 ? 200 : 18 / rank, rank), type);
    for (const std::int64_t offset : reference::offsets_of(grid.view())) {
      const std::uint64_t bits = random.bits();
      std::memcpy(static_cast<char*>(grid.view().data) + offset * size_of(type), &bits,
                  size_of(type));
    }
    for (const Isa isa : available_isas()) {
      const Array output = blank(grid_sample_output_shape(input.view(), grid.view()));
      const Array grad_input = blank(shape);
      const Array grad_grid = blank(grid.view().shape, type);
      grid_sample(input.view(), grid.view(), output.view(), options, {.isa = isa});
      grid_sample_backward(output.view(), input.view(), grid.view(),
                           {grad_input.view(), grad_grid.view()}, options, {.isa = isa});
      for (const Array* result : {&output, &grad_input, &grad_grid}) {
        ASSERT_TRUE(all_finite(*result) && result->guard_is_intact())
            << name_of(isa) << ' ' << rank << ' ' << name_of(options.mode) << ' '
            << name_of(options.padding);
      }
    }
  });
}

// Which pixels are read there is not defined, but their weights are whole, in either direction.
TEST(Properties, FarPeriodicPositionsKeepTheirWeight) {
  constexpr std::int64_t kPoints = 400;
  Random random(7);
  const Array input = constant({1, 1, 31, 101}, 1);
  const Array grid = uniform({1, 1, kPoints, 2}, 2e6, random);
  for (const Isa isa : available_isas()) {
    for (const Padding padding : {Padding::reflection, Padding::mirror, Padding::wrap}) {
      const Array output = blank({1, 1, 1, kPoints});
      const Array grad_input = blank(input.view().shape);
      StrategyProbe probe{.forced_on_cpu = CpuStrategy{CpuStrategy::Order::runs},
                          .is_miniature = true};
      grid_sample(input.view(), grid.view(), output.view(), {Mode::cubic, padding}, {.isa = isa});
      for (const double value : values_of(output)) ASSERT_NEAR(value, 1, 1e-5) << name_of(padding);
      grid_sample_backward(output.view(), input.view(), grid.view(), {grad_input.view()},
                           {Mode::cubic, padding}, {.isa = isa, .probe = &probe});
      const std::vector<double> sums = values_of(grad_input);
      EXPECT_NEAR(std::accumulate(sums.begin(), sums.end(), 0.0), kPoints, 1e-2)
          << name_of(padding);
    }
  }
}

TEST(Properties, APointWhollyOutsideIsExactlyTheFillValue) {
  Random random(3);
  for (const Isa isa : available_isas()) {
    for (const Layout layout : {Layout::contiguous, Layout::channels_last}) {
      const Array input(DType::float32, {1, 5, 9, 9}, layout, [](std::int64_t) { return 1; });
      const Array grid(DType::float32, {1, 1, 40, 2}, Layout::contiguous, [&](std::int64_t index) {
        return index % 2 == 0 ? 3 : random.between(-1, 1);
      });
      const Array output = blank({1, 5, 1, 40});
      grid_sample(input.view(), grid.view(), output.view(), {.mode = Mode::cubic, .fill = 0.1},
                  {.isa = isa});
      EXPECT_EQ(values_of(output), std::vector<double>(200, 0.1F));
    }
  }
}

// Each number of channels has a way of its own to pack a pixel, and so has the end of a row.
TEST(Properties, IntegerPixelsAreRoundedAndSaturated) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr std::array kValues{std::numeric_limits<double>::quiet_NaN(),
                               kInfinity,
                               -kInfinity,
                               3e9,
                               -3e9,
                               0.5,
                               1.5,
                               -2.5,
                               254.6,
                               255.5,
                               40000.25};
  constexpr std::int64_t kPoints = 53;
  const auto value_at = [&](std::int64_t index) { return kValues.at(index % kValues.size()); };
  const Array points(DType::float32, {1, kPoints, 1}, Layout::contiguous,
                     [](std::int64_t index) { return static_cast<double>(index); });
  for (const auto& [dtype, lowest, highest] : {std::tuple(DType::uint8, 0., 255.),
                                               {DType::int8, -128, 127},
                                               {DType::uint16, 0, 65535},
                                               {DType::int16, -32768, 32767}}) {
    for (const std::int64_t channels : {1, 2, 3, 4}) {
      const Array input(DType::float32, {1, channels, kPoints}, Layout::contiguous, value_at);
      std::vector expected = values_of(input);
      for (double& value : expected)
        value = std::isnan(value) ? 0 : std::clamp(std::nearbyint(value), lowest, highest);
      for (const Isa isa : available_isas()) {
        const Array output(dtype, {1, channels, kPoints}, Layout::channels_last);
        sample(input.view(), points.view(), Indexing::xy, output.view(),
               {.mode = Mode::nearest, .dtype = dtype}, {.isa = isa});
        EXPECT_EQ(values_of(output), expected) << name_of(dtype) << " x " << channels;
      }
    }
  }
}

}  // namespace
}  // namespace gridwarp::testing
