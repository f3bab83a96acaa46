// Scattered points in an image too large for the list of cases, which the CPU sorts first.
#include "conformance/judge.h"
#include "helpers.h"
#include "reference/grid_sample.h"

namespace gridwarp::testing {
namespace {

void expect_the_reference(DType dtype, const Dims& input_shape, const Dims& grid_shape,
                          const GridSampleOptions& options) {
  Random random(9);
  const Array input = uniform(input_shape, 1, random, dtype);
  const Array grid = uniform(grid_shape, 1.02, random, dtype);
  const Dims shape = grid_sample_output_shape(input.view(), grid.view());
  const Array upstream = uniform(shape, 1, random, dtype);
  const auto exact = reference::grid_sample(input.view(), grid.view(), upstream.view(), options);
  const conformance::Expected expected[] = {{exact.output, dtype, dtype},
                                            {exact.grad_input, dtype, dtype},
                                            {exact.grad_grid, dtype, dtype}};
  conformance::Judge judge;
  for (const conformance::Target& target : conformance::targets_on({})) {
    if (target.context.isa != default_isa()) continue;
    Array output(dtype, shape, Layout::cropped);
    Array grad_input = blank(input_shape, dtype);
    Array grad_grid(dtype, grid_shape, Layout::planar);
    StrategyProbe probe;
    Context context = target.context;
    context.probe = &probe;
    grid_sample(input.view(), grid.view(), output.view(), options, context);
    grid_sample_backward(upstream.view(), input.view(), grid.view(),
                         {grad_input.view(), grad_grid.view()}, options, context);
    EXPECT_EQ(probe.ran_on_cpu.front().order, CpuStrategy::Order::sorted);
    EXPECT_EQ(probe.ran_on_cpu.back().order, CpuStrategy::Order::sorted);
    judge.check(target, "output", std::move(output), expected[0]);
    judge.check(target, "grad_input", std::move(grad_input), expected[1]);
    judge.check(target, "grad_grid", std::move(grad_grid), expected[2]);
  }
  EXPECT_EQ(judge.failures(), conformance::Failures{});
}

TEST(SortedPoints, TwoSetsOfPointsInOneVolume) {
  expect_the_reference(DType::float32, {1, 3, 80, 81, 82}, {2, 3, 110, 101, 3}, {.fill = 2});
}

TEST(SortedPoints, OneSetOfPointsInTwoImages) {
  expect_the_reference(DType::float64, {2, 2, 630, 631}, {1, 200, 203, 2},
                       {Mode::cubic, Padding::wrap});
}

TEST(SortedPoints, AFewPointsInAHugeBroadcastImageTakeLittleMemory) {
  const Array pixel = constant({1, 1, 1, 1}, 7);
  ConstView input = pixel.view();
  input.shape = {1, 1, std::int64_t{1} << 47, 64};
  input.strides = {0, 0, 0, 0};
  Random random(9);
  const Array grid = uniform({1, 1, 20, 2}, 0.9, random);
  const Array output = blank({1, 1, 1, 20});
  StrategyProbe probe{.forced_on_cpu = CpuStrategy{CpuStrategy::Order::sorted}};
  grid_sample(input, grid.view(), output.view(), {}, {.probe = &probe});
  EXPECT_EQ(probe.ran_on_cpu.front().order, CpuStrategy::Order::sorted);
  for (const double value : values_of(output)) EXPECT_NEAR(value, 7, 1e-5);
}

}  // namespace
}  // namespace gridwarp::testing
