// From a point to its box, under `zeros` or `border`. Both rules only clamp the position, to
// different limits, and corners that are then outside the image count as 0.
#pragma once

#include "gpu/sampling/lean/box.h"
#include "gpu/sampling/lean/dispatch.h"
#include "gpu/sampling/lean/patches.h"
#include "gpu/sampling/matrix.h"

namespace gridwarp::GRIDWARP_GPU {

// An array with a number for each axis of each point. Its type is a branch that all threads take
// alike, since 16-bit images often come with float32 coordinates.
class Coordinates {
 public:
  explicit Coordinates(const Strided& array) : planes_(array), dtype_(array.dtype) {}

  [[nodiscard]] GRIDWARP_DEVICE bool exists() const { return planes_.exists(); }

  template <int kCount, int kRank>
  GRIDWARP_DEVICE void read(int item, const PatchPoint (&points)[kCount],
                            float (&values)[kCount][kRank]) const {
    with_type<float, false>(dtype_, [&](auto type) GRIDWARP_INLINE_LAMBDA {
      GRIDWARP_UNROLL
      for (int which = 0; which < kCount; ++which) {
        GRIDWARP_UNROLL
        for (int axis = 0; axis < kRank; ++axis)
          values[which][axis] =
              to_real<float>(read_only(address_of(type, item, points[which], axis)));
      }
    });
  }

  template <int kRank>
  GRIDWARP_DEVICE void write(int item, const PatchPoint& point,
                             const float (&values)[kRank]) const {
    with_type<float, false>(dtype_, [&](auto type) GRIDWARP_INLINE_LAMBDA {
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis)
        *address_of(type, item, point, axis) = from_real<decltype(type)>(values[axis]);
    });
  }

 private:
  template <class T>
  GRIDWARP_DEVICE T* address_of(T /*type*/, int item, const PatchPoint& point, int axis) const {
    return reinterpret_cast<T*>(planes_.data) +
           (planes_.offset_of(item, point.at) + axis * planes_.channel_stride);
  }

  Planes<std::byte> planes_;
  DType dtype_;
};

template <int kRank, class Filter>
class Locator {
 public:
  using Taps = Box<kRank, Filter>;

  // The block's matrix, if the call has one.
  struct Shared {
    GRIDWARP_DEVICE FloatPair operator()(int row, int column) const { return entries[row][column]; }

    alignas(16) FloatPair entries[kRank][kRank + 1];
  };

  explicit Locator(const Sampling& sampling)
      : coordinates_(strided_points(sampling, sampling.coordinates, sampling.rank)),
        matrix_(sampling.matrix.value_or(MatrixArray{})),
        shift_(static_cast<float>(sampling.shift)),
        source_(sampling.source) {
    // With a fill, no tap is inside the image from these limits outward.
    const bool fills = has_fill(sampling.padding);
    low_ = static_cast<float>(fills ? -1 - Filter::kRadius : 0);
    for (int axis = 0; axis < kRank; ++axis) {
      const auto extent = static_cast<int>(sampling.extent[axis]);
      extent_[axis] = extent;
      interior_[axis] = std::max(extent - Filter::kTaps + 1, 0);
      high_[axis] = static_cast<float>(fills ? extent + Filter::kRadius : extent - 1);
      scale_[axis] = static_cast<float>(sampling.scale[axis]);
    }
  }

  // With a matrix it has a barrier, so all threads of the block must call it.
  template <int kCount>
  GRIDWARP_DEVICE void locate(const Thread& thread, int item, const PatchPoint (&points)[kCount],
                              Shared& shared, Taps (&boxes)[kCount]) const {
    float coordinates[kCount][kRank] = {};
    if (source_ != Origin::index) coordinates_.read(item, points, coordinates);
    geometry::Position<L> parts[kCount][kRank];
    if (source_ == Origin::grid) {
      GRIDWARP_UNROLL
      for (int which = 0; which < kCount; ++which) from_grid(coordinates[which], parts[which]);
    } else {
      if (matrix_.data != nullptr) share_matrix(thread, item, shared);
      GRIDWARP_UNROLL
      for (int which = 0; which < kCount; ++which)
        from_pixels(points[which], coordinates[which], shared, parts[which]);
    }
    GRIDWARP_UNROLL
    for (int which = 0; which < kCount; ++which) {
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis) confine(parts[which][axis], axis, boxes[which]);
    }
  }

  // As unsigned, a negative pixel is very large, so 0 <= pixel < extent is one comparison.
  [[nodiscard]] GRIDWARP_DEVICE bool is_inside(int pixel, int axis) const {
    return static_cast<unsigned>(pixel) < extent_[axis];
  }

  // Whether all corners are inside the image.
  [[nodiscard]] GRIDWARP_DEVICE bool is_interior(const Taps& box) const {
    bool inside = true;
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis)
      inside = inside && static_cast<unsigned>(box.first[axis]) < interior_[axis];
    return inside;
  }

  // A bit for each corner that is inside the image.
  [[nodiscard]] GRIDWARP_DEVICE unsigned inside_corners(const Taps& box) const {
    unsigned corners = Taps::kAllCorners;
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      GRIDWARP_UNROLL
      for (int tap = 0; tap < Filter::kTaps; ++tap) {
        if (!is_inside(box.first[axis] + tap, axis)) corners &= ~corners_with(axis, tap);
      }
    }
    return unhoisted(corners);
  }

  // The gradient of the sum of weight * dots by the coordinates. Where the position has no effect
  // it is 0, even if the data is not finite.
  GRIDWARP_DEVICE void find_slopes(const Taps& box, unsigned corners,
                                   const float (&dots)[Taps::kCorners],
                                   float (&slopes)[kRank]) const {
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const bool has_effect = corners != 0 && !box.is_clamped[axis] && scale_[axis] != 0;
      slopes[axis] = has_effect ? scale_[axis] * box.slope(dots, axis) : 0;
    }
  }

 private:
  static_assert(has_lean_kernels<Filter>(kRank));
  static constexpr bool kIsNearest = std::is_same_v<Filter, Nearest>;

  using L = Lane<float>;
  using Matrix = Entries<float, kRank>;

  GRIDWARP_DEVICE static constexpr unsigned corners_with(int axis, int tap) {
    unsigned corners = 0;
    GRIDWARP_UNROLL
    for (int corner = 0; corner < Taps::kCorners; ++corner)
      corners |= tap_of<Filter>(corner, axis) == tap ? 1U << corner : 0;
    return corners;
  }

  GRIDWARP_DEVICE void share_matrix(const Thread& thread, int item, Shared& shared) const {
    if (thread.index < kRank * (kRank + 1)) {
      const int row = thread.index / (kRank + 1);
      const int column = thread.index % (kRank + 1);
      shared.entries[row][column] = Matrix::of_affine(matrix_, item)(row, column);
    }
    __syncthreads();
  }

  GRIDWARP_DEVICE void from_grid(const float (&coordinates)[kRank],
                                 geometry::Position<L> (&parts)[kRank]) const {
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const float position = (coordinates[axis] + 1) * scale_[axis] + shift_;
      parts[axis] =
          kIsNearest ? geometry::Position<L>{std::rint(position), 0} : geometry::split<L>(position);
    }
  }

  GRIDWARP_DEVICE void from_pixels(const PatchPoint& point, const float (&coordinates)[kRank],
                                   const Shared& shared,
                                   geometry::Position<L> (&parts)[kRank]) const {
    AnchoredPosition<float> positions[kRank];
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      positions[axis] = {source_ == Origin::points ? 0 : static_cast<float>(point.at[axis]),
                         coordinates[axis]};
    }
    if (matrix_.data != nullptr) {
      FloatPair start[kRank];
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis) start[axis] = Matrix::joined(positions[axis]);
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis)
        positions[axis] = Matrix::split(row_times(shared, axis, start));
    }
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const float rest = positions[axis].rest;
      parts[axis] = kIsNearest ? geometry::Position<L>{geometry::round_half_up<L>(rest), 0}
                               : geometry::split<L>(rest);
      parts[axis].whole += positions[axis].base;
    }
  }

  // NaN fails both comparisons, and fmax() turns it into the lower limit.
  GRIDWARP_DEVICE void confine(const geometry::Position<L>& position, int axis, Taps& box) const {
    const bool is_free = position.whole + position.fraction > low_ && position.whole < high_[axis];
    const float whole = std::fmin(std::fmax(position.whole, low_), high_[axis]);
    box.first[axis] = static_cast<int>(whole) - Filter::kLeadingTaps;
    box.fraction[axis] = is_free ? position.fraction : 0;
    box.is_clamped[axis] = !is_free;
  }

  Coordinates coordinates_;
  MatrixArray matrix_;  // absent if it has no data
  unsigned extent_[kRank] = {};
  unsigned interior_[kRank] = {};  // how many pixels can be the first tap, with all taps inside
  float scale_[kRank] = {};
  float shift_;
  float low_ = 0;
  float high_[kRank] = {};
  Origin source_;
};

}  // namespace gridwarp::GRIDWARP_GPU
