// What the list of cases cannot show of deformable attention: values by hand, errors and long sums.
#include <array>

#include "helpers.h"

namespace gridwarp::testing {
namespace {

TEST(Attention, SumsWeightedSamplesOfEachLevel) {
  const Dims shapes[] = {{2, 2}, {1, 2}};
  float value[] = {1, 2, 3, 4, 10, 20};
  // The middle of the first level, and the outer edge of the second one's last pixel.
  float locations[] = {0.5, 0.5, 1, 0.5};
  float weights[] = {2, 3};
  float output = 0;
  const auto view = [](float* data, const Dims& shape) {
    return View{data, DType::float32, shape};
  };
  deformable_attention(view(value, {1, 6, 1, 1}), {shapes}, view(locations, {1, 1, 1, 2, 1, 2}),
                       view(weights, {1, 1, 1, 2, 1}), view(&output, {1, 1, 1}));
  EXPECT_EQ(output, 2 * 2.5 + 3 * 10);
}

struct AttentionShapes {
  void run() const {
    const Array result = blank(output);
    try {
      deformable_attention(constant(value, 1).view(), {levels, points},
                           constant(locations, 0.5).view(), constant(weights, 1, dtype).view(),
                           result.view());
    } catch (const ArgumentError&) {
      EXPECT_TRUE(result.has_same_bytes(blank(output)));
      throw;
    }
  }

  std::vector<Dims> levels{{2, 3}, {1, 2}};
  std::vector<std::int64_t> points{};
  Dims value{2, 8, 3, 4};
  Dims locations{2, 5, 3, 2, 4, 2};
  Dims weights{2, 5, 3, 2, 4};
  Dims output{2, 5, 12};
  DType dtype = DType::float32;
};

TEST(Attention, AnErrorNamesTheArgumentAndWritesNothing) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 40;
  const Dims flat{2, 5, 3, 8, 2};
  const Dims flat_weights{2, 5, 3, 8};
  const std::pair<std::string, AttentionShapes> faults[] = {
      {"shapes is empty", {.levels = {}}},
      {"shapes adds up to 9 pixels", {.levels = {{2, 3}, {1, 3}}}},
      {"shapes has the empty level", {.levels = {{2, 4}, {0, 2}}}},
      {"a level of shapes", {.levels = {{-2, -3}, {1, 2}}}},
      {"a level of shapes", {.levels = {{kHuge, kHuge}, {1, 2}}}},
      {"all pairs or all triples", {.levels = {{2, 3}, {1, 1, 2}}}},
      {"value has shape", {.value = {2, 8, 12}}},
      {"locations has shape", {.locations = {1, 5, 3, 2, 4, 2}}},
      {"locations has shape", {.locations = {2, 5, 3, 3, 4, 2}}},
      {"locations has shape", {.locations = {2, 5, 3, 2, 4, 3}}},
      {"the sum of points_per_level", {.points = {4, 4}}},
      {"points_per_level has 1 counts",
       {.points = {8}, .locations = flat, .weights = flat_weights}},
      {"adds up to 7", {.points = {4, 3}, .locations = flat, .weights = flat_weights}},
      {"has the count -1", {.points = {-1, 9}, .locations = flat, .weights = flat_weights}},
      {"weights has shape", {.weights = flat_weights}},
      {"weights has type int32", {.dtype = DType::int32}},
      {"output has shape", {.output = {2, 5, 3, 4}}},
  };
  AttentionShapes{}.run();
  for (const auto& fault : faults) expect_error(fault.first, [&] { fault.second.run(); });
}

TEST(Attention, WithNoSamplesEveryResultIsZero) {
  const Dims shapes[] = {{2, 3}};
  const Array value = constant({1, 6, 2, 3}, 1);
  for (const auto [queries, points] : {std::array{0, 4}, std::array{4, 0}}) {
    const Array locations = constant({1, queries, 2, 1, points, 2}, 0.5);
    const Array weights = constant({1, queries, 2, 1, points}, 1);
    const Array output = blank({1, queries, 6});
    const Array grad_value = blank({1, 6, 2, 3});
    deformable_attention(value.view(), {shapes}, locations.view(), weights.view(), output.view());
    deformable_attention_backward(constant({1, queries, 6}, 1).view(), value.view(), {shapes},
                                  locations.view(), weights.view(), {grad_value.view()});
    EXPECT_EQ(values_of(output), std::vector<double>(queries * 6L));
    EXPECT_EQ(values_of(grad_value), std::vector<double>(36));
  }
}

TEST(Attention, ManyEqualTermsDoNotDrift) {
  constexpr std::int64_t kSide = 512;
  const Dims shapes[] = {{1, 1}};
  const Array value = constant({1, 1, 1, 1}, 1);
  for (const auto [queries, points] : {std::array{kSide, kSide}, {1, kSide * kSide}}) {
    const Array locations = constant({1, queries, 1, 1, points, 2}, 0.5);
    const Array weights = constant({1, queries, 1, 1, points}, 0.1);
    const Array output = blank({1, queries, 1});
    const Array grad_value = blank({1, 1, 1, 1});
    deformable_attention(value.view(), {shapes}, locations.view(), weights.view(), output.view());
    deformable_attention_backward(constant({1, queries, 1}, 1).view(), value.view(), {shapes},
                                  locations.view(), weights.view(), {grad_value.view()});
    EXPECT_NEAR(values_of(output)[0] / (0.1 * static_cast<double>(points)), 1, 1e-6);
    EXPECT_NEAR(values_of(grad_value)[0] / (0.1 * kSide * kSide), 1, 1e-6);
  }
}

}  // namespace
}  // namespace gridwarp::testing
