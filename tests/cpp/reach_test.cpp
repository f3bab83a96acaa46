#include <cmath>

#include "helpers.h"

namespace gridwarp::testing {
namespace {

bool is_in_a_box(std::int64_t pixel, const Dims& size, const std::vector<Intervals>& boxes) {
  return std::ranges::any_of(boxes, [&](const Intervals& box) {
    std::int64_t rest = pixel;
    for (int axis = size.size() - 1; axis >= 0; rest /= size[axis--]) {
      const std::int64_t at = rest % size[axis];
      if (at < box[axis].start || at >= box[axis].stop) return false;
    }
    return true;
  });
}

TEST(Reach, ItsBoundsHoldEveryPixelThatAMatrixReads) {
  for (int seed = 0; seed < 3000; ++seed) {
    Random random(seed);
    const int rank = random.pick({1, 2, 2, 3});
    WarpPart part;
    Dims input_shape{1, 1};
    Dims output_shape{1, 1};
    std::vector<std::vector<std::int64_t>> cuts(rank);
    std::vector<Intervals> whole;
    for (int axis = 0; axis < rank; ++axis) {
      part.input_size.push_back(1 + random.below(rank == 3 ? 10 : 30));
      part.origin.push_back(random.below(9));
      part.size.push_back(1 + random.below(random.pick({2, 6})));
      input_shape.push_back(part.input_size[axis]);
      output_shape.push_back(part.size[axis]);
      whole.push_back({{0, part.input_size[axis]}});
      for (std::int64_t at = random.below(9); at < 30; at += 1 + random.below(9))
        cuts[axis].push_back(at);
    }
    const double step = random.pick({1.0, 0.5, 0.1, 0.001});
    const Array matrix(DType::float64, {rank + random.below(4) / 3, rank + 1}, Layout::contiguous,
                       [&](std::int64_t at) {
                         const double bound = at % (rank + 1) == rank ? 40 : 2;
                         return std::round(random.between(-bound, bound) / step) * step;
                       });
    const Map map{.indexing = random.pick({Indexing::xy, Indexing::ij}), .matrix = matrix.view()};
    PixelOptions options{random.pick({Mode::nearest, Mode::linear, Mode::linear, Mode::cubic,
                                      Mode::spline2, Mode::spline4, Mode::spline5}),
                         static_cast<Padding>(random.below(5))};
    options.cutoff = random.pick({Cutoff::none, Cutoff::none, Cutoff::center, Cutoff::edge});
    options.prefilter = false;

    const auto boxes = bound_reach(part, map, cuts, options);
    const Array input(DType::float32, input_shape, Layout::contiguous, [&](std::int64_t at) {
      return is_in_a_box(at, part.input_size, boxes) ? 1 : std::nan("");
    });
    const Array output = blank(output_shape);
    warp_part(part, input.view(), whole, map, output.view(), options);
    for (const double value : values_of(output)) ASSERT_FALSE(std::isnan(value)) << "seed " << seed;
  }
}

TEST(Reach, BoundsTakeNoTimeForEachPointAndSkipWhatAStrideSkips) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 27;
  const double shift[] = {1, 0, 5, 0, 1, 0};
  const std::vector<std::vector<std::int64_t>> no_cuts(2);
  const Map shifted{.indexing = Indexing::ij, .matrix = ConstView{shift, DType::float64, {2, 3}}};
  const auto boxes = bound_reach({{kHuge, kHuge}, {0, 0}, {kHuge / 8, kHuge / 8}}, shifted, no_cuts,
                                 {Mode::nearest});
  EXPECT_EQ(boxes, (std::vector<Intervals>{{{5, kHuge / 8 + 5}, {0, kHuge / 8}}}));

  const double stride[] = {100, 0};
  std::vector<std::vector<std::int64_t>> cuts(1);
  for (std::int64_t at = 0; at < 100'000; at += 10) cuts[0].push_back(at);
  const Map strided{.indexing = Indexing::ij, .matrix = ConstView{stride, DType::float64, {1, 2}}};
  EXPECT_EQ(bound_reach({{100'000}, {0}, {1000}}, strided, cuts, {Mode::nearest}).size(), 1000U);
}

}  // namespace
}  // namespace gridwarp::testing
