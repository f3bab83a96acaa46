// Work beyond a device's limits on bindings, groups and loops.
#include <algorithm>
#include <numeric>

#include "api/drivers.h"
#include "conformance/tolerance.h"
#include "fixed_point.h"
#include "fixture.h"

namespace gridwarp::testing {
namespace {

using VulkanSizes = OnVulkan;

template <class T>
View view_of(std::vector<T>& values, const Dims& shape) {
  return {values.data(), std::is_same_v<T, float> ? DType::float32 : DType::int64, shape};
}

// Lends a device on which the largest array of each call takes several bindings.
class TightDriver : public Driver, public Workspace {
 public:
  explicit TightDriver(Driver& real) : real_(real) {}

  std::vector<std::string> device_names() override { return real_.device_names(); }

  std::unique_ptr<Workspace> lend(int index, const Context& /*context*/) override {
    auto tight = std::make_unique<TightDriver>(real_);
    tight->least_bytes = least_bytes;
    tight->inner_ = real_.lend(index, tight->context_);
    return tight;
  }

  std::byte* allocate(std::size_t bytes) override {
    largest_ = std::max(largest_, bytes);
    return inner_->allocate(bytes);
  }
  void upload(std::byte* device, const std::byte* host, std::size_t bytes) override {
    inner_->upload(device, host, bytes);
  }
  void download(std::byte* host, std::byte* device, std::size_t bytes) override {
    inner_->download(host, device, bytes);
  }

  void run(const Work& work) override {
    plan_.limits = {std::max(largest_ / 3, least_bytes), 16, 12};
    inner_->run(work);
  }

  std::size_t least_bytes = 0;

 private:
  Driver& real_;
  Plan plan_;
  Context context_{.plan = &plan_};
  std::unique_ptr<Workspace> inner_;
  std::size_t largest_ = 0;
};

TEST_F(VulkanSizes, TheCasesHoldWhenArraysHaveToBeCut) {
  TightDriver tight(driver_for(kVulkan.kind));
  set_driver(kVulkan.kind, &tight);
  const std::vector targets{conformance::targets_on(kVulkan).front()};
  for (const conformance::Case& one : list_cases(conformance::Coverage::pairs, kVulkan.kind)) {
    if (one.is_slow) continue;
    tight.least_bytes = one.factors[0] == "embedding_bag" ? 8'000 : 100;  // indices are never cut
    for (const std::string& failure : one.run(targets))
      ADD_FAILURE() << one.name() << '\n' << failure;
  }
  set_driver(kVulkan.kind, nullptr);
}

TEST_F(VulkanSizes, OnePlaneAbove128MiB) {
  constexpr std::int64_t kSide = 330;
  std::vector<float> volume(kSide * kSide * kSide);
  for (std::size_t at = 0; at < volume.size(); ++at) volume[at] = static_cast<float>(at % 251);
  const View input = view_of(volume, {1, 1, kSide, kSide, kSide});
  // Multiples of 1/8 and a scale of 165 make every product and sum exact.
  const Array grid(DType::float32, {1, 20, 20, 20, 3}, Layout::contiguous,
                   [&](std::int64_t) { return static_cast<double>(random.below(19) - 9) / 8; });
  const Array upstream = constant({1, 1, 20, 20, 20}, 1);
  const GridSampleOptions options{Mode::linear, Padding::wrap};
  const auto run = [&](const Context& where) {
    const Array output = blank(upstream.view().shape);
    const Array grad_grid = blank(grid.view().shape);
    std::vector<float> grad_input(volume.size(), -1);
    grid_sample(input, grid.view(), output.view(), options, where);
    grid_sample_backward(upstream.view(), input, grid.view(),
                         {view_of(grad_input, input.shape), grad_grid.view()}, options, where);
    return std::tuple(values_of(output), values_of(grad_grid), grad_input);
  };
  EXPECT_TRUE(run(context) == run({}));
}

TEST_F(VulkanSizes, ATableAbove128MiB) {
  constexpr std::int64_t kRows = 4'300'000;
  std::vector<float> table(kRows * 8);
  for (std::size_t at = 0; at < table.size(); ++at) table[at] = static_cast<float>(at % 251);
  const Array indices(DType::int32, {50, 16}, Layout::contiguous,
                      [&](std::int64_t) { return static_cast<double>(random.below(kRows)); });
  for (const BagMode mode : {BagMode::sum, BagMode::max}) {
    const Array ours = blank({50, 8});
    const Array on_cpu = blank({50, 8});
    embedding_bag(view_of(table, {kRows, 8}), {indices.view()}, {ours.view()}, {mode}, context);
    embedding_bag(view_of(table, {kRows, 8}), {indices.view()}, {on_cpu.view()}, {mode});
    EXPECT_TRUE(ours.has_same_bytes(on_cpu));
  }
}

TEST_F(VulkanSizes, MoreThan65535Groups) {
  constexpr std::int64_t kPoints = std::int64_t{65'600} * kGroupSize;
  std::vector<float> grid(kPoints);
  for (std::int64_t at = 0; at < kPoints; ++at) grid[at] = static_cast<float>(at % 129 - 64) / 64;
  std::vector<float> ramp{-1, 1};
  std::vector<float> output(kPoints, 7);
  grid_sample(view_of(ramp, {1, 1, 2}), view_of(grid, {1, kPoints, 1}),
              view_of(output, {1, 1, kPoints}), {.align_corners = true}, context);
  EXPECT_TRUE(output == grid);
}

TEST_F(VulkanSizes, ABagOf200000Indices) {
  constexpr std::int64_t kLength = 200'000;
  std::vector<std::int64_t> indices(kLength, 1);
  indices[123'456] = 2;
  std::vector<float> table{1, 2, 4};
  std::vector<float> upstream{1};
  const Bags bags{view_of(indices, {1, kLength})};
  const auto run = [&](BagMode mode) {
    std::vector<float> output(1);
    std::vector<float> gradient(3, -1);
    embedding_bag(view_of(table, {3, 1}), bags, {view_of(output, {1, 1})}, {mode}, context);
    embedding_bag_backward(view_of(upstream, {1, 1}), view_of(table, {3, 1}), bags, {},
                           {view_of(gradient, {3, 1})}, {mode}, context);
    gradient.push_back(output[0]);
    return gradient;
  };
  EXPECT_EQ(run(BagMode::sum), (std::vector<float>{0, kLength - 1, 1, 2 * kLength + 2}));
  EXPECT_EQ(run(BagMode::max), (std::vector<float>{0, 0, 1, 4}));
}

TEST_F(VulkanSizes, AllOf262144PointsOnOneVoxel) {
  const Array upstream(DType::float32, {1, 1, 64, 64, 64}, Layout::contiguous,
                       [&](std::int64_t) { return random.between(0, 1); });
  const Array gradient = blank({1, 1, 3, 3, 3});
  grid_sample_backward(upstream.view(), constant({1, 1, 3, 3, 3}, 0).view(),
                       constant({1, 64, 64, 64, 3}, 0).view(), {gradient.view()}, {}, context);
  const std::vector<double> terms = values_of(upstream);
  const double sum = std::reduce(terms.begin(), terms.end());
  // The sum is rounded to float32 as two words, and is otherwise all but exact.
  EXPECT_NEAR(values_of(gradient)[13], sum, 2 * conformance::unit_roundoff(DType::float32) * sum);
}

TEST_F(VulkanSizes, TheGridGradientOf70000Channels) {
  constexpr std::int64_t kChannels = 70'000;
  const Array input(DType::float32, {1, kChannels, 2}, Layout::contiguous,
                    [](std::int64_t at) { return static_cast<double>(at % 2); });
  const Array gradient = blank({1, 1, 1});
  grid_sample_backward(constant({1, kChannels, 1}, 1).view(), input.view(),
                       constant({1, 1, 1}, 0).view(), {.grid = gradient.view()}, {}, context);
  EXPECT_EQ(values_of(gradient)[0], kChannels);
}

TEST_F(VulkanSizes, EachChannelOfEachItemHasItsOwnFixedPointScale) {
  expect_separate_scales(context);
}
TEST_F(VulkanSizes, AFixedPointSumKeepsTheSignOfAnInfinity) { expect_signed_infinities(context); }

}  // namespace
}  // namespace gridwarp::testing
