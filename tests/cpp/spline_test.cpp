#include <vector>

#include "helpers.h"

namespace gridwarp::testing {
namespace {

TEST(Splines, FilteringOnceGivesWhatEachCallWould) {
  const std::vector<std::int16_t> pixels{3, -7, 20, 5, 0, 11};
  const std::vector<float> points{0.25, 1.5, -3, 0.75};
  const ConstView image{pixels.data(), DType::int16, {1, 1, 2, 3}};
  const ConstView at{points.data(), DType::float32, {1, 2, 2}};
  std::vector<float> coefficients(pixels.size());
  const View filtered{coefficients.data(), DType::float32, image.shape};
  spline_filter(image, filtered, Mode::spline4, Padding::wrap);

  std::vector<float> whole(2);
  std::vector<float> in_steps(2);
  PixelOptions options{.mode = Mode::spline4, .padding = Padding::wrap, .dtype = DType::float32};
  sample(image, at, Indexing::xy, {whole.data(), DType::float32, {1, 1, 2}}, options);
  options.prefilter = false;
  sample(filtered, at, Indexing::xy, {in_steps.data(), DType::float32, {1, 1, 2}}, options);
  EXPECT_EQ(whole, in_steps);
  EXPECT_NE(whole[0], 0);
}

TEST(Splines, TheFilterNamesWhatItCannotDo) {
  const std::vector<float> pixels(4);
  std::vector<float> room(4);
  const ConstView image{pixels.data(), DType::float32, {1, 1, 4}};
  View output{room.data(), DType::float32, image.shape};
  expect_error("'cubic'", [&] { spline_filter(image, output, Mode::cubic, Padding::mirror); });
  expect_error("'border'", [&] { spline_filter(image, output, Mode::spline3, Padding::border); });
  output.dtype = DType::int32;
  expect_error<TypeError>("int32",
                          [&] { spline_filter(image, output, Mode::spline3, Padding::mirror); });
}

}  // namespace
}  // namespace gridwarp::testing
