// Arrays of more than 2^31 elements, on pages that are never touched but for a few.
#include <sys/mman.h>

#include "helpers.h"

namespace gridwarp::testing {
namespace {

class Large : public ::testing::Test {
 protected:
  static constexpr std::int64_t kSide = 1 << 16;
  static constexpr std::int64_t kSize = kSide * kSide;

  void SetUp() override {
    void* const memory = mmap(nullptr, kSize, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ASSERT_NE(memory, MAP_FAILED);
    pixels = static_cast<std::uint8_t*>(memory);
  }
  void TearDown() override { munmap(pixels, kSize); }

  std::uint8_t* pixels = nullptr;
};

TEST_F(Large, ReadsTheFarCornerOfAnImage) {
  pixels[kSize - 2] = 100;
  pixels[kSize - 1] = 200;
  const ConstView image{pixels, DType::uint8, {1, 1, kSide, kSide}};
  const auto coordinate = [](double position) {
    return static_cast<float>((2 * position + 1) / kSide - 1);
  };
  const std::array grid{coordinate(kSide - 1.25), coordinate(kSide - 1)};
  const ConstView points{grid.data(), DType::float32, {1, 1, 1, 2}};
  for (const Isa isa : available_isas()) {
    std::uint8_t value = 0;
    const View output{&value, DType::uint8, {1, 1, 1, 1}};
    grid_sample(image, points, output, {}, {.isa = isa});
    EXPECT_EQ(value, 175);
    grid_sample(image, points, output, {.mode = Mode::nearest}, {.isa = isa});
    EXPECT_EQ(value, 200);
    const float upstream = 1;
    const Array grad_grid = blank(points.shape);
    grid_sample_backward({&upstream, DType::float32, output.shape}, image, points,
                         {.grid = grad_grid.view()}, {}, {.isa = isa});
    EXPECT_EQ(values_of(grad_grid)[0], 100 * kSide / 2);
  }
}

TEST_F(Large, ReadsItemsThatLieFarApart) {
  constexpr std::int64_t kApart = kSize / 3;
  for (int item = 0; item < 3; ++item) pixels[item * kApart] = 7 + item;
  const Array output = blank({3, 1, 1}, DType::uint8);
  grid_sample({pixels, DType::uint8, {3, 1, 1}, {kApart, 1, 1}}, constant({3, 1, 1}, 0).view(),
              output.view());
  EXPECT_EQ(values_of(output), (std::vector<double>{7, 8, 9}));
}

}  // namespace
}  // namespace gridwarp::testing
