// A row of a quantized table. A value is code * scale + bias.
//
//   8 bits:  | D bytes, a code in each                        | float32 scale | float32 bias |
//   4 bits:  | D / 2 bytes, with the even column in bits 0..3 | float16 scale | float16 bias |
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/element.h"

namespace gridwarp {

struct Scaling {
  float scale;
  float bias;
};

template <int kBits>
struct PackedRow {
  using Number = std::conditional_t<kBits == 8, float, Float16>;  // of the scale and the bias
  using Trailer = std::array<Number, 2>;
  using TrailerBytes = std::array<std::byte, sizeof(Trailer)>;
  static constexpr int kCodesPerByte = 8 / kBits;
  static constexpr int kLargestCode = (1 << kBits) - 1;

  std::byte* data;
  std::int64_t stride;
  std::int64_t columns;

  [[nodiscard]] std::byte& byte(std::int64_t at) const { return data[at * stride]; }

  [[nodiscard]] Scaling scaling() const {
    TrailerBytes bytes;
    for (int at = 0; at < std::ssize(bytes); ++at) bytes[at] = byte(columns / kCodesPerByte + at);
    const auto numbers = std::bit_cast<Trailer>(bytes);
    return {widen<float>(numbers[0]), widen<float>(numbers[1])};
  }

  void set_scaling(Scaling scaling) const {
    const auto bytes = std::bit_cast<TrailerBytes>(
        Trailer{narrow<Number>(scaling.scale), narrow<Number>(scaling.bias)});
    for (int at = 0; at < std::ssize(bytes); ++at) byte(columns / kCodesPerByte + at) = bytes[at];
  }

  // The product is exact in float64, so the values are those of a fused multiply-add.
  template <class Real>
  void decode(std::int64_t first, std::int64_t count, Real* values, std::int64_t step = 1) const {
    const auto [scale, bias] = scaling();
    for (std::int64_t column = first; column < first + count; ++column) {
      const int codes = std::to_integer<int>(byte(column / kCodesPerByte));
      const int code = (codes >> (column % kCodesPerByte * kBits)) & kLargestCode;
      values[(column - first) * step] = static_cast<Real>(code * double{scale} + bias);
    }
  }
};

// Calls visit(std::integral_constant<int, bits>()), for 8 or 4.
template <class Visit>
decltype(auto) visit_bits(int bits, const Visit& visit) {
  return bits == 8 ? visit(std::integral_constant<int, 8>())
                   : visit(std::integral_constant<int, 4>());
}

constexpr int trailer_bytes(int bits) {
  return bits == 8 ? sizeof(PackedRow<8>::Trailer) : sizeof(PackedRow<4>::Trailer);
}

}  // namespace gridwarp
