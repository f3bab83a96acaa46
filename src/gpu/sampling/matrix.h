// The matrix of a warp, in about twice the precision of a float32 kernel. That keeps a position as
// exact far from the origin as near it.
#pragma once

#include <cmath>
#include <limits>

#include "core/projection.h"
#include "gpu/float_pair.h"

namespace gridwarp::GRIDWARP_GPU {

// A position, as a whole number of pixels and a part that is small enough to keep its fraction.
template <class Real>
struct AnchoredPosition {
  Real base;
  Real rest;
};

// The entries of one item's matrix, and the arithmetic that goes with them.
template <class Real, int kRank>
class Entries;

template <int kRank>
class Entries<double, kRank> {
 public:
  using Wide = double;

  GRIDWARP_DEVICE Entries(const MatrixArray& matrix, std::int64_t item, int /*exponent*/ = 0)
      : matrix_(matrix), item_(item) {}

  GRIDWARP_DEVICE Wide operator()(int row, int column) const {
    return matrix_.get(matrix_.offset_of(item_, row, column, kRank));
  }

  [[nodiscard]] GRIDWARP_DEVICE static int shift() { return 0; }

  GRIDWARP_DEVICE static Wide joined(AnchoredPosition<double> position) {
    return position.base + position.rest;
  }

  GRIDWARP_DEVICE static AnchoredPosition<double> split(Wide value) {
    const double whole = std::floor(value);
    return {whole, std::isfinite(value) ? value - whole : 0};
  }

 private:
  const MatrixArray& matrix_;
  std::int64_t item_;
};

template <int kRank>
class Entries<float, kRank> {
 public:
  using Wide = FloatPair;

  // Any multiple of a projective matrix is the same map, so it is scaled to suit float32's range:
  // its greatest entry gets that exponent. The default leaves room above for the size of a
  // position.
  GRIDWARP_DEVICE Entries(const MatrixArray& matrix, std::int64_t item, int exponent = 32)
      : Entries(of_affine(matrix, item)) {
    if (!matrix.is_projective) return;
    int greatest = std::numeric_limits<double>::min_exponent;
    GRIDWARP_NO_UNROLL
    for (int entry = 0; entry < (kRank + 1) * (kRank + 1); ++entry) {
      const WideBits bits = read(entry / (kRank + 1), entry % (kRank + 1));
      if (bits.is_finite()) greatest = greater(greatest, bits.exponent());
    }
    shift_ = exponent - greatest;
  }

  GRIDWARP_DEVICE static Entries of_affine(const MatrixArray& matrix, std::int64_t item) {
    return {matrix, item, Unscaled{}};
  }

  GRIDWARP_DEVICE Wide operator()(int row, int column) const {
    return read(row, column).scaled(shift_);
  }

  // The entries are those of the matrix times 2^shift().
  [[nodiscard]] GRIDWARP_DEVICE int shift() const { return shift_; }

  GRIDWARP_DEVICE static Wide joined(AnchoredPosition<float> position) {
    return exact_sum(position.base, position.rest);
  }

  // A position that misses a whole pixel only by the pair's rounding error lands on it, as it
  // mostly does in float64. Just below, `rest` rounds up to 1 and is carried. Just above, a
  // fraction under 2^-44 of the position is dropped.
  GRIDWARP_DEVICE static AnchoredPosition<float> split(Wide value) {
    if (!std::isfinite(value.high)) return {value.high, 0};
    const float whole = std::floor(value.high);
    const float rest = (value.high - whole) + value.low;
    const float carry = std::floor(rest);
    const bool is_whole = rest - carry < 0x1p-44F * std::fabs(value.high);
    return {whole + carry, is_whole ? 0 : rest - carry};
  }

 private:
  struct Unscaled {};

  GRIDWARP_DEVICE Entries(const MatrixArray& matrix, std::int64_t item, Unscaled /*tag*/)
      : matrix_(matrix), item_(item) {}

  [[nodiscard]] GRIDWARP_DEVICE WideBits read(int row, int column) const {
    const std::int64_t offset = matrix_.offset_of(item_, row, column, kRank);
    if (matrix_.dtype != DType::float64)
      return WideBits(load<float, false>(matrix_.data, matrix_.dtype, offset));
    return WideBits(
        std::bit_cast<std::uint64_t>(reinterpret_cast<const double*>(matrix_.data)[offset]));
  }

  const MatrixArray& matrix_;
  std::int64_t item_;
  int shift_ = 0;
};

GRIDWARP_DEVICE double multiply_add(double first, double second, double addend) {
  return std::fma(first, second, addend);
}

// One row of the matrix times (point, 1). `entries` takes a row and a column.
template <class Wide, int kRank, class Matrix>
GRIDWARP_DEVICE Wide row_times(const Matrix& entries, int row, const Wide (&point)[kRank]) {
  Wide sum = entries(row, kRank);
  GRIDWARP_UNROLL
  for (int column = 0; column < kRank; ++column)
    sum = multiply_add(entries(row, column), point[column], sum);
  return sum;
}

}  // namespace gridwarp::GRIDWARP_GPU
