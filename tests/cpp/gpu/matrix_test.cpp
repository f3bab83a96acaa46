// Matrices in the float32 kernels, which hold a position in two parts.
#include <cmath>

#include "fixture.h"

namespace gridwarp::testing {
namespace {

class GpuMatrices : public OnHarness {
 protected:
  static Array matrix_of(const std::vector<double>& entries, DType dtype = DType::float64) {
    return {dtype, {std::ssize(entries) / 3, 3}, Layout::contiguous, [&](std::int64_t at) {
              return entries[at];
            }};
  }

  // One row of output, and the gradient of its positions, against the CPU's float64 arithmetic.
  void expect_as_on_the_cpu(const Array& image, const Array& matrix, std::int64_t width, Mode mode,
                            double tolerance) {
    const Map map{.indexing = Indexing::xy, .matrix = matrix.view()};
    const auto results = [&](const Context& context) {
      const Array output = blank({1, 1, 1, width});
      const Array slopes = blank({1, 1, width, 2});
      resample(image.view(), map, output.view(), {mode}, context);
      resample_backward(constant({1, 1, 1, width}, 1).view(), image.view(), map,
                        {.positions = slopes.view()}, {mode}, context);
      std::vector<double> values = values_of(output);
      for (const double slope : values_of(slopes)) values.push_back(slope);
      return values;
    };
    const std::vector<double> expected = results({});
    for (const Strategy strategy : {Strategy::general, Strategy::points}) {
      probe.forced = strategy;
      const std::vector<double> found = results(staged());
      for (std::size_t at = 0; at < found.size(); ++at)
        ASSERT_NEAR(found[at], expected[at], tolerance) << name_of(strategy) << ", element " << at;
    }
  }

  Random random{3};
};

TEST_F(GpuMatrices, APositionIsAsExactFarFromTheOrigin) {
  const Array image = uniform({1, 1, 2, 1'000'000}, 1, random);
  for (const DType dtype : {DType::float64, DType::float32}) {
    expect_as_on_the_cpu(image, matrix_of({1000.0 / 3, 0, 333'333.1, 1e-4, 0, 0.3}, dtype), 1999,
                         Mode::linear, 1e-6);
    expect_as_on_the_cpu(image, matrix_of({700.1, 0, 1.7, 1e-4, 0, 0.3, 1e-4, 0, 1.3}, dtype), 1999,
                         Mode::linear, 1e-6);
  }
}

// Tenths are not exact in any binary type, and land on whole and half pixels.
TEST_F(GpuMatrices, TiesFallAsInFloat64) {
  const Array image = uniform({1, 1, 2, 300}, 1, random);
  for (const double scale : {0.1, 0.3, 0.7, 1.0 / 3}) {
    expect_as_on_the_cpu(image, matrix_of({scale, 0, 0.2, 0, 0, 0.5}), 400, Mode::nearest, 0);
    expect_as_on_the_cpu(image, matrix_of({scale, 0, 2, 0, 0, 0.5}), 400, Mode::linear, 1e-6);
  }
}

TEST_F(GpuMatrices, EntriesMayBeBeyondTheRangeOfFloat32) {
  const Array image = uniform({1, 1, 2, 20}, 1, random);
  for (const double size : {1e39, -1e300, 1e-39, 1e-300})
    expect_as_on_the_cpu(image, matrix_of({size, 0, 0, 0, size, 0, 0, 0, size}), 20, Mode::linear,
                         1e-6);
  expect_as_on_the_cpu(image, matrix_of({3e-39, 0, 0, 0, 1e-39, 0, 0, 0, 1e-38}, DType::float32),
                       20, Mode::linear, 1e-6);
  expect_as_on_the_cpu(image, matrix_of({1e39, 0, 1.5, 0, 1e-300, 0.5}), 20, Mode::linear, 1e-6);
}

TEST_F(GpuMatrices, AProjectiveMatrixPassesOnATinyGradient) {
  const Dims shape{1, 1, 1, 2};
  const Array displacement = constant(shape, 0);
  const Array identity = matrix_of({1, 0, 0, 0, 1, 0, 0, 0, 1});
  const Array gradient = blank(shape);
  matrix_backward(
      constant(shape, 1e-36F).view(),
      {.indexing = Indexing::xy, .displacement = displacement.view(), .matrix = identity.view()},
      {.displacement = gradient.view()}, staged());
  EXPECT_EQ(values_of(gradient), std::vector<double>(2, 1e-36F));
}

// Far from the origin, the terms of a projective matrix's gradient all but cancel.
TEST_F(GpuMatrices, GradientsAreAsExactAsInFloat64) {
  const Dims shape{1, 3, 5000, 2};
  const Array upstream = uniform(shape, 1, random);
  const Array displacement = uniform(shape, 3, random);
  for (const double size : {1.0, 1e-20, -1e30}) {
    std::vector<double> entries{1.1, 0.2, 3, -0.3, 0.9, 7, 0.5, 0.1, 1000};
    for (double& entry : entries) entry *= size;
    const Array matrix = matrix_of(entries, DType::float32);
    const Map map{
        .indexing = Indexing::xy, .displacement = displacement.view(), .matrix = matrix.view()};
    const auto results = [&](const Context& context) {
      const Array to_displacement = blank(shape);
      const Array to_matrix = blank({3, 3});
      matrix_backward(upstream.view(), map,
                      {.displacement = to_displacement.view(), .matrix = to_matrix.view()},
                      context);
      std::vector<double> values = values_of(to_matrix);
      for (const double part : values_of(to_displacement)) values.push_back(part);
      return values;
    };
    const std::vector<double> expected = results({});
    const std::vector<double> found = results(staged());
    for (std::size_t at = 0; at < found.size(); ++at)
      ASSERT_NEAR(found[at], expected[at], 0x1p-23 * std::abs(expected[at]))
          << "times " << size << ", element " << at;
  }
}

}  // namespace
}  // namespace gridwarp::testing
