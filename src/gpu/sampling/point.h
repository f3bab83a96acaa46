// One point's taps and weights: src/core/geometry.h with one number in a lane.
#pragma once

#include <cmath>

#include "core/geometry.h"
#include "core/lane.h"
#include "gpu/sampling/matrix.h"
#include "gpu/sampling/thread_map.h"

namespace gridwarp::GRIDWARP_GPU {

// The part of a Sampling that geometry needs.
template <class Real>
struct Geometry {
  using Index = IndexFor<Real>;

  Geometry() = default;
  explicit Geometry(const Sampling& sampling)
      : coordinates(strided_points(sampling, sampling.coordinates, sampling.rank)),
        shift(static_cast<Real>(sampling.shift)),
        margin(static_cast<Real>(sampling.margin)),
        padding(sampling.padding),
        cutoff(sampling.cutoff),
        avoids_fill(sampling.avoids_fill),
        float64(sampling.float64),
        source(sampling.source),
        matrix(sampling.matrix.value_or(MatrixArray{})) {
    for (int axis = 0; axis < kMaxSpatialRank; ++axis) {
      extent[axis] = static_cast<Real>(sampling.extent[axis]);
      scale[axis] = static_cast<Real>(sampling.scale[axis]);
    }
    for (const PointArray& direction : sampling.directions) {
      directions[direction_count++] =
          Array<Index>(strided_points(sampling, direction, sampling.rank));
      terms *= sampling.rank;
    }
  }

  [[nodiscard]] GRIDWARP_DEVICE Real position(Real coordinate, int axis) const {
    if (source != Origin::grid) return coordinate;
    if (sizeof(Real) == 4 || float64) return (coordinate + 1) * scale[axis] + shift;
    return (static_cast<float>(coordinate) + 1) * static_cast<float>(scale[axis]) +
           static_cast<float>(shift);
  }

  [[nodiscard]] GRIDWARP_DEVICE Real direction(int which, const Index* at, Index item,
                                               int axis) const {
    const Array<Index>& array = directions[which];
    return load<Real, false>(array.data, array.dtype,
                             array.offset_of(at, item) + axis * array.stride[kChannelAxis]);
  }

  Array<Index> coordinates;
  Array<Index> directions[kMaxDirections];
  int direction_count = 0;
  int terms = 1;  // rank^direction_count: the ways to give each direction an axis
  Real extent[kMaxSpatialRank] = {};
  Real scale[kMaxSpatialRank] = {};
  Real shift = 0;
  Real margin = 0;
  Padding padding = Padding::zeros;
  Cutoff cutoff = Cutoff::none;
  bool avoids_fill = false;
  bool float64 = false;
  Origin source = Origin::grid;
  MatrixArray matrix;  // absent if it has no data
};

// The most axes whose corners all fit in registers.
constexpr int slab_rank(int rank, int taps) {
  constexpr int kMostCorners = 16;
  return power(taps, rank) <= kMostCorners ? rank : slab_rank(rank - 1, taps);
}

// A corner is one tap on each axis; x varies fastest. Taps are kept by axis, and corners are formed
// a slab at a time. A slab has all taps of the first kSlabRank axes, and one of each other axis: so
// cubic in 3D has 4 slabs of 16 corners, and a filter of 6 taps has 36 slabs of 6.
template <class Real, int kRank, class Filter>
class Point {
 public:
  using Index = IndexFor<Real>;
  static constexpr int kTaps = Filter::kTaps;
  static constexpr int kSlabRank = slab_rank(kRank, kTaps);
  static constexpr int kSlabs = power(kTaps, kRank - kSlabRank);
  static constexpr int kCorners = power(kTaps, kSlabRank);  // of one slab
  static constexpr Index kOutside = -1;

  GRIDWARP_DEVICE Point(const Geometry<Real>& geometry, const Task<Index>& task)
      : geometry_(geometry), seat_(task), is_covered_(task.is_active) {
    Real coordinate[kRank] = {};
    if (task.is_active && geometry.source != Origin::index) {
      const Array<Index>& array = geometry.coordinates;
      const Index offset = array.offset_of(task.at, task.item());
      with_type<Real>(array.dtype, [&](auto type) GRIDWARP_INLINE_LAMBDA {
        const auto* const first = reinterpret_cast<const decltype(type)*>(array.data) + offset;
        GRIDWARP_UNROLL
        for (int axis = 0; axis < kRank; ++axis)
          coordinate[axis] = to_real<Real>(first[axis * array.stride[kChannelAxis]]);
      });
    }
    // A warp keeps a whole number of pixels apart, so that the fraction stays exact.
    Real base[kRank];
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis)
      base[axis] = geometry.source >= Origin::displacement ? static_cast<Real>(task.at[axis]) : 0;
    if (task.is_active && geometry.matrix.data != nullptr) project(base, coordinate);
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const Real position = geometry.position(coordinate[axis], axis);
      geometry::Position<L> parts = geometry::split<L>(position);
      parts.whole += base[axis];
      const bool is_within =
          geometry.cutoff == Cutoff::none ||
          geometry::is_within<L>(parts, geometry.extent[axis] - 2 * geometry.margin,
                                 geometry.cutoff);
      if (std::is_same_v<Filter, Nearest> && geometry.source != Origin::grid)
        parts = {geometry::round_half_up<L>(position) + base[axis], 0};
      parts.whole += geometry.margin;
      locate(axis, parts, is_within);
    }
  }

  // Whether any corner is inside the image.
  [[nodiscard]] GRIDWARP_DEVICE bool is_covered() const { return is_covered_; }
  [[nodiscard]] GRIDWARP_DEVICE Index tap(int axis, int which) const { return pixel_[axis][which]; }

  GRIDWARP_DEVICE void go_to_slab(int slab) { slab_ = kSlabs > 1 ? unhoisted(slab) : 0; }

  [[nodiscard]] GRIDWARP_DEVICE Index pixel(int corner, int axis) const {
    return of_corner(pixel_[axis], corner, axis);
  }

  // A bit for each corner that is inside the image.
  [[nodiscard]] GRIDWARP_DEVICE unsigned inside_corners() const {
    unsigned bits = 0;
    GRIDWARP_UNROLL
    for (int corner = 0; corner < kCorners; ++corner) {
      Index signs = 0;
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis) signs |= pixel(corner, axis);
      bits |= signs >= 0 ? 1U << corner : 0;
    }
    return unhoisted(bits);
  }

  // The corner must be inside.
  [[nodiscard]] GRIDWARP_DEVICE Index offset(int corner, const Array<Index>& image) const {
    Index sum = 0;
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) sum += pixel(corner, axis) * image.stride[axis];
    return sum;
  }

  // Reads the corners of kWidth adjacent channels, from the one whose plane starts at `plane`.
  template <int kWidth>
  GRIDWARP_DEVICE void fetch(const Array<Index>& image, Index plane, Pack<Real, kWidth> fill,
                             Real (&values)[kCorners][kWidth]) const {
    const unsigned corners = inside_corners();
    with_type<Real, kWidth == 1>(image.dtype, [&](auto type) GRIDWARP_INLINE_LAMBDA {
      using T = decltype(type);
      const T* const pixels = reinterpret_cast<const T*>(image.data) + plane;
      GRIDWARP_UNROLL
      for (int corner = 0; corner < kCorners; ++corner) {
        // Reading some pixel in any case keeps the loads free of branches.
        const bool inside = ((corners >> corner) & 1) != 0;
        const auto pack = load_pack<kWidth>(pixels + (inside ? offset(corner, image) : 0));
        GRIDWARP_UNROLL
        for (int k = 0; k < kWidth; ++k) {
          values[corner][k] = fill.at[k];
          if (inside) values[corner][k] = to_real<Real>(pack.at[k]);
        }
      }
    });
  }

  // The weights of the corners, differentiated along the directions, and then along the axis
  // `also`. Digit d of `term`, in base kRank, is the axis that direction d has in that term of the
  // sum.
  GRIDWARP_DEVICE void weigh(Real (&weights)[kCorners], int also = -1) const {
    GRIDWARP_UNROLL
    for (Real& weight : weights) weight = 0;
    GRIDWARP_NO_UNROLL
    for (int term = 0; term < geometry_.terms; ++term) {
      Real factor = 1;
      unsigned orders = also < 0 ? 0 : 1 << (8 * also);  // packed as z << 16 | y << 8 | x
      GRIDWARP_NO_UNROLL
      for (int which = 0, rest = term; which < geometry_.direction_count; ++which, rest /= kRank) {
        factor *= geometry_.direction(which, seat_.at, seat_.item(), rest % kRank);
        orders += 1 << (8 * (rest % kRank));
      }
      add_term(factor, orders, weights);
    }
  }

  // Adds the gradient of sum(weight[corner] * dots[corner]) by the coordinates.
  GRIDWARP_DEVICE void add_slope(const Real (&dots)[kCorners], Real (&slope)[kRank]) const {
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      if (gain_[axis] == 0) continue;  // the slope is 0 even where the data is not finite
      Real weights[kCorners];
      weigh(weights, axis);
      GRIDWARP_UNROLL
      for (int corner = 0; corner < kCorners; ++corner)
        slope[axis] = std::fma(weights[corner], dots[corner], slope[axis]);
    }
  }

 private:
  using L = Lane<Real>;

  // A row at a time, since the whole matrix would take too many registers.
  GRIDWARP_DEVICE void project(Real (&base)[kRank], Real (&rest)[kRank]) const {
    using Matrix = Entries<Real, kRank>;
    const Matrix entries(geometry_.matrix, seat_.item());
    const bool is_projective = geometry_.matrix.is_projective;
    typename Matrix::Wide point[kRank];
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) point[axis] = Matrix::joined({base[axis], rest[axis]});
    typename Matrix::Wide divisor{};
    GRIDWARP_NO_UNROLL
    for (int row = is_projective ? kRank : kRank - 1; row >= 0; --row) {
      const auto sum = row_times(entries, row, point);
      if (row == kRank) divisor = sum;
      const AnchoredPosition<Real> position = Matrix::split(is_projective ? sum / divisor : sum);
      GRIDWARP_UNROLL
      for (int axis = 0; axis < kRank; ++axis) {
        base[axis] = axis == row ? position.base : base[axis];
        rest[axis] = axis == row ? position.rest : rest[axis];
      }
    }
  }

  GRIDWARP_DEVICE void locate(int axis, const geometry::Position<L>& position, bool is_within) {
    const Real extent = geometry_.extent[axis];
    const geometry::Position<L> centred = geometry::centred<L, Filter>(position);
    geometry::AxisTaps<L, Filter> taps{{}, centred.fraction, 1};
    const Real first = geometry::first_tap<L, Filter>(centred);
    // Most points are so far from the ends that no boundary rule applies.
    if (first > 0 && first + kTaps < extent) {
      GRIDWARP_UNROLL
      for (int which = 0; which < kTaps; ++which)
        taps.pixel[which] = first + static_cast<Real>(which);
    } else {
      taps = geometry::axis_taps<L, Filter>(position,
                                            {extent, geometry_.padding, geometry_.avoids_fill});
    }
    fraction_[axis] = taps.fraction;
    gain_[axis] = taps.gain * geometry_.scale[axis];
    bool any_inside = false;
    GRIDWARP_UNROLL
    for (int which = 0; which < kTaps; ++which) {
      const bool inside = is_within && taps.pixel[which] >= 0 && taps.pixel[which] < extent;
      pixel_[axis][which] = inside ? static_cast<Index>(taps.pixel[which]) : kOutside;
      any_inside = any_inside || inside;
    }
    is_covered_ = is_covered_ && any_inside;
  }

  GRIDWARP_DEVICE void add_term(Real factor, unsigned orders, Real (&weights)[kCorners]) const {
    Real along[kRank][kTaps];
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const int order = static_cast<int>(orders >> (8 * axis)) & 0xFF;
      if (order > Filter::kDegree) return;
      geometry::weights<L, Filter>(fraction_[axis], order, along[axis]);
      GRIDWARP_UNROLL
      for (int times = 1; times <= Filter::kDegree; ++times)
        factor *= times <= order ? gain_[axis] : 1;
    }
    GRIDWARP_UNROLL
    for (int corner = 0; corner < kCorners; ++corner) {
      Real product = factor;
      GRIDWARP_UNROLL
      for (int axis = kRank - 1; axis >= 0; --axis) product *= of_corner(along[axis], corner, axis);
      weights[corner] += product;
    }
  }

  template <class T>
  [[nodiscard]] GRIDWARP_DEVICE T of_corner(const T (&taps)[kTaps], int corner, int axis) const {
    if (axis < kSlabRank) return taps[tap_of<Filter>(corner, axis)];
    // Selects, because an index that is not a constant would move the array out of registers.
    const auto wanted = static_cast<int>(unhoisted(tap_of<Filter>(slab_, axis - kSlabRank)));
    T chosen = taps[0];
    GRIDWARP_UNROLL
    for (int which = 1; which < kTaps; ++which) chosen = which == wanted ? T{taps[which]} : chosen;
    return chosen;
  }

  const Geometry<Real>& geometry_;
  const Task<Index>& seat_;
  Index pixel_[kRank][kTaps];
  Real fraction_[kRank];
  Real gain_[kRank];  // d fraction / d coordinate
  unsigned slab_ = 0;
  bool is_covered_;
};

}  // namespace gridwarp::GRIDWARP_GPU
