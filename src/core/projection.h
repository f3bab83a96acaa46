// The matrix of a warp. Its arithmetic is wider than float32, so it is as exact far from the origin
// as near it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/element.h"

namespace gridwarp {

// A batch of matrices, as it lies in memory.
struct MatrixArray {
  std::byte* data = nullptr;
  DType dtype = DType::float64;
  std::int64_t batch = 1;
  std::int64_t batch_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  bool is_projective = false;  // it has a last row
  bool is_reversed = false;    // its first coordinate is not x

  // Rows and columns are numbered from x, and number `rank` is the last of either.
  [[nodiscard]] GRIDWARP_PORTABLE std::int64_t offset_of(std::int64_t item, int row, int column,
                                                         int rank) const {
    const auto place = [&](int axis) {
      return is_reversed && axis < rank ? rank - 1 - axis : axis;
    };
    return item * batch_stride + place(row) * row_stride + place(column) * column_stride;
  }

  [[nodiscard]] GRIDWARP_PORTABLE double get(std::int64_t offset) const {
    if (dtype == DType::float32) return reinterpret_cast<const float*>(data)[offset];
    if (dtype == DType::float64) return reinterpret_cast<const double*>(data)[offset];
    if (dtype == DType::float16)
      return widen<double>(reinterpret_cast<const Float16*>(data)[offset]);
    return widen<double>(reinterpret_cast<const BFloat16*>(data)[offset]);
  }
};

// `Wide` is float64, or what a GPU has in its place.
template <int kRank, class Wide = double>
struct Projection {
  static constexpr int kSide = kRank + 1;
  using Vector = Wide[kRank];

  Projection() = default;
  Projection(const MatrixArray& array, std::int64_t item) : is_projective(array.is_projective) {
    for (int row = 0; row < kSide; ++row) {
      for (int column = 0; column < kSide; ++column) {
        entries[row][column] = row < kRank || is_projective
                                   ? array.get(array.offset_of(item, row, column, kRank))
                               : column == kRank ? 1
                                                 : 0;
      }
    }
  }

  [[nodiscard]] GRIDWARP_PORTABLE Wide row_times(int row, const Vector& point) const {
    Wide sum = entries[row][kRank];
    for (int column = 0; column < kRank; ++column) sum += entries[row][column] * point[column];
    return sum;
  }

  // Takes the gradient of one point's position back to the point, and adds to that of the entries.
  template <class Real>
  GRIDWARP_PORTABLE void pull_back(const Vector& point, const Real (&of_position)[kRank],
                                   Vector& to_point, Wide (&to_entries)[kSide][kSide]) const {
    // A position with no effect gives nothing, even if its point is not finite.
    bool has_effect = false;
    for (const Real part : of_position) has_effect = has_effect || part != 0;
    if (!has_effect) return;
    Wide of_row[kSide] = {};
    for (int row = 0; row < kRank; ++row) of_row[row] = of_position[row];
    if (is_projective) {
      const Wide reciprocal = Wide{1} / row_times(kRank, point);
      for (int row = 0; row < kRank; ++row) {
        of_row[row] = of_row[row] * reciprocal;
        of_row[kRank] += -of_row[row] * row_times(row, point) * reciprocal;
      }
    }
    for (int row = 0; row < kSide; ++row) {
      for (int column = 0; column < kRank; ++column) {
        to_point[column] += of_row[row] * entries[row][column];
        to_entries[row][column] += of_row[row] * point[column];
      }
      to_entries[row][kRank] += of_row[row];
    }
  }

  Wide entries[kSide][kSide];
  bool is_projective;
};

}  // namespace gridwarp
