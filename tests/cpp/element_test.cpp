#include "core/element.h"

#include <cmath>

#include "helpers.h"

namespace gridwarp::testing {
namespace {

double decode(DType dtype, int bits) {
  const auto word = static_cast<std::uint16_t>(bits);
  return reference::Tensor(ConstView{&word, dtype, {1}}).values[0];
}

template <class T>
void check_every_value(DType dtype, int infinity) {
  const auto bits_of = [](auto value) { return static_cast<int>(narrow<T>(value)); };
  for (int bits = 0; bits <= infinity; ++bits) {
    const double value = decode(dtype, bits);
    ASSERT_EQ(widen<float>(static_cast<T>(bits)), value);
    ASSERT_EQ(widen<float>(static_cast<T>(bits | 0x8000)), -value);
    ASSERT_EQ(bits_of(static_cast<float>(value)), bits);
    ASSERT_EQ(bits_of(-value), bits | 0x8000);
    if (bits == infinity) break;

    const double gap =
        bits + 1 < infinity ? decode(dtype, bits + 1) - value : value - decode(dtype, bits - 1);
    const double tie = value + gap / 2;
    ASSERT_EQ(bits_of(static_cast<float>(tie)), bits + bits % 2);
    // These would land on the tie if they went through float32 first.
    ASSERT_EQ(bits_of(std::nextafter(tie, 0.0)), bits);
    ASSERT_EQ(bits_of(std::nextafter(tie, 2 * tie)), bits + 1);
  }
  EXPECT_EQ(bits_of(1e300), infinity);
  EXPECT_TRUE(std::isnan(widen<float>(narrow<T>(std::nanf("")))));
  EXPECT_TRUE(std::isnan(widen<float>(narrow<T>(std::nan("")))));
}

TEST(Element, Float16RoundsOnceToNearestEven) {
  check_every_value<Float16>(DType::float16, 0x7C00);
}

TEST(Element, BFloat16RoundsOnceToNearestEven) {
  check_every_value<BFloat16>(DType::bfloat16, 0x7F80);
}

TEST(Element, IntegersRoundAndSaturate) {
  EXPECT_EQ(narrow<std::uint8_t>(2.5F), 2);
  EXPECT_EQ(narrow<std::uint8_t>(3.5F), 4);
  EXPECT_EQ(narrow<std::uint8_t>(-7.0F), 0);
  EXPECT_EQ(narrow<std::uint8_t>(255.6F), 255);
  EXPECT_EQ(narrow<std::int16_t>(-1e30), -32768);
  EXPECT_EQ(narrow<std::int16_t>(std::nanf("")), 0);
  EXPECT_EQ(narrow<std::int64_t>(1e19), std::numeric_limits<std::int64_t>::max());
}

}  // namespace
}  // namespace gridwarp::testing
