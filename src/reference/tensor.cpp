#include "reference/tensor.h"

#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

namespace gridwarp::reference {
namespace {

double decode_16_bits(int bits, int fraction_bits) {
  const int top_exponent = (1 << (15 - fraction_bits)) - 1;
  const int exponent = (bits >> fraction_bits) & top_exponent;
  const double fraction = std::ldexp(bits % (1 << fraction_bits), -fraction_bits);
  const double sign = bits >= 0x8000 ? -1 : 1;
  if (exponent == top_exponent) {
    return fraction == 0 ? sign * std::numeric_limits<double>::infinity() : std::nan("");
  }
  const int bias = top_exponent / 2;
  return sign * (exponent == 0 ? std::ldexp(fraction, 1 - bias)
                               : std::ldexp(1 + fraction, exponent - bias));
}

double read(const ConstView& view, std::int64_t offset) {
  const auto as = [&](auto type) { return static_cast<const decltype(type)*>(view.data)[offset]; };
  switch (view.dtype) {
    case DType::float16: return decode_16_bits(as(std::uint16_t{}), 10);
    case DType::bfloat16: return decode_16_bits(as(std::uint16_t{}), 7);
    case DType::float32: return as(float{});
    case DType::float64: return as(double{});
    case DType::int8: return as(std::int8_t{});
    case DType::uint8:
    case DType::boolean: return as(std::uint8_t{});
    case DType::int16: return as(std::int16_t{});
    case DType::uint16: return as(std::uint16_t{});
    case DType::int32: return as(std::int32_t{});
    case DType::uint32: return as(std::uint32_t{});
    case DType::int64: return static_cast<double>(as(std::int64_t{}));
    case DType::uint64: return static_cast<double>(as(std::uint64_t{}));
  }
  throw TypeError("unknown type");
}

}  // namespace

std::int64_t element_count(const Dims& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::vector<std::int64_t> offsets_of(const ConstView& view) {
  std::vector<std::int64_t> offsets{0};
  for (int axis = 0; axis < view.shape.size(); ++axis) {
    std::vector<std::int64_t> inner;
    inner.reserve(offsets.size() * view.shape[axis]);
    for (const std::int64_t outer : offsets) {
      for (std::int64_t index = 0; index < view.shape[axis]; ++index) {
        inner.push_back(view.strides.empty() ? outer * view.shape[axis] + index
                                             : outer + index * view.strides[axis]);
      }
    }
    offsets.swap(inner);
  }
  return offsets;
}

Tensor::Tensor(const Dims& dims) : shape(dims), values(element_count(dims)) {}

Tensor::Tensor(const ConstView& view) : shape(view.shape) {
  for (const std::int64_t offset : offsets_of(view)) values.push_back(read(view, offset));
}

}  // namespace gridwarp::reference
