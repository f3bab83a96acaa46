// From each source of coordinates to positions in pixels.
#pragma once

#include "core/geometry.h"
#include "cpu/kernels/matrix_line-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real>
void whole_pixels(const Positions<Real>& positions, int axis, Real* pixels) {
  using L = Simd<Real>;
  const auto lowest = L::splat(-std::numeric_limits<Real>::infinity());
  for (int point = 0; point < positions.points; point += kLanes<Real>) {
    const auto whole =
        load(positions.base[axis] + point) + L::floor(load(positions.along[axis] + point));
    store(L::select(whole > lowest, whole, lowest), pixels + point);
  }
}

// For a call in which only the offsets need 64 bits. The positions are still defined in float32.
template <class Real>
void scale_grid_in_float32(const Sampling& sampling, int axis, const Real* from, int points,
                           Real* to) {
  const auto shift = static_cast<float>(sampling.shift);
  const auto scale = static_cast<float>(sampling.scale[axis]);
  for (int point = 0; point < points; ++point)
    to[point] = (static_cast<float>(from[point]) + 1) * scale + shift;
}

template <class Real>
HWY_INLINE int whole_vectors(int points) {
  return (points + kLanes<Real> - 1) & -kLanes<Real>;
}

// Calls visit(index in the block, count, {x, y, z}) for each stretch of a set that lies within one
// line of the output. The last one goes on to the end of its vector.
template <class Real, class Visit>
HWY_INLINE void for_each_stretch(const Sampling& sampling, const PointSet& points,
                                 const Visit& visit) {
  const std::int64_t width = sampling.point_extent[0];
  const std::int64_t height = sampling.point_extent[1];
  const PerAxis<std::int64_t> origin = sampling.point_origin;
  int index = 0;
  for (const Run& run : points.runs) {
    const std::int64_t line = run.first / width;
    const std::int64_t z = sampling.rank > 2 ? line / height : 0;
    PerAxis<std::int64_t> at{run.first - line * width, line - z * height, z};
    for (const int end = index + run.count; index < end;) {
      const PerAxis<std::int64_t> whole{at[0] + origin[0], at[1] + origin[1], at[2] + origin[2]};
      const auto count = static_cast<int>(std::min(std::int64_t{end} - index, width - at[0]));
      visit(index,
            index + count == points.count ? whole_vectors<Real>(points.count) - index : count,
            whole);
      index += count;
      at[0] += count;
      if (at[0] == width)
        at = at[1] + 1 == height ? PerAxis<std::int64_t>{0, 0, at[2] + 1}
                                 : PerAxis<std::int64_t>{0, at[1] + 1, at[2]};
    }
  }
}

// Sets `base` to each point's own index. A vector may run over into the next stretch, which then
// overwrites it.
template <class Real>
void number_points(const Sampling& sampling, const PointSet& points, Positions<Real>& positions) {
  using L = Simd<Real>;
  const int rank = sampling.rank;
  for_each_stretch<Real>(
      sampling, points, [&](int first, int count, const PerAxis<std::int64_t>& at) GRIDWARP_INLINE {
        auto xs = hn::Iota(Full<Real>(), 0) + L::splat(static_cast<Real>(at[0]));
        const auto ys = L::splat(static_cast<Real>(at[1]));
        const auto zs = L::splat(static_cast<Real>(at[2]));
        for (int point = first; point < first + count;
             point += kLanes<Real>, xs = xs + L::splat(kLanes<Real>)) {
          store(xs, positions.base[0] + point);
          store(ys, positions.base[1] + point);
          if (rank > 2) store(zs, positions.base[2] + point);
        }
      });
}

template <class Real>
HWY_INLINE Vec<double> load_as_double(const Real* from) {
  if constexpr (std::is_same_v<Real, double>) {
    return load(from);
  } else {
    return hn::PromoteTo(Full<double>(), hn::LoadU(hn::Rebind<Real, Full<double>>(), from));
  }
}

template <class Real>
HWY_INLINE void store_rounded(Vec<double> value, Real* to) {
  const hn::Rebind<Real, Full<double>> narrow;
  if constexpr (std::is_same_v<Real, double>) {
    store(value, to);
  } else if constexpr (kLanes<double> == 1) {
    *to = static_cast<Real>(hn::GetLane(value));  // Highway's would lose an infinity
  } else {
    hn::StoreU(hn::DemoteTo(narrow, value), narrow, to);
  }
}

// Sets `base` and `along` to the whole and the fraction of where the matrix takes each point.
template <class Real, int kRank>
HWY_NOINLINE void project(const Sampling& sampling, const Projection<kRank> matrix,
                          Rows<Real> displacement, const PointSet& points,
                          Positions<Real>& positions) {
  using L = Simd<double>;
  // Takes row_times(row), the product of a row of the matrix and the points.
  const auto put = [&](int point, const auto& row_times) GRIDWARP_INLINE {
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const auto [whole, fraction] = geometry::split<L>(
          matrix.is_projective ? row_times(axis) / row_times(kRank) : row_times(axis));
      store_rounded(whole, positions.base[axis] + point);
      // An infinity stays in the whole part alone.
      store_rounded(hn::IfThenElseZero(fraction >= L::splat(0), fraction),
                    positions.along[axis] + point);
    }
  };
  if (sampling.source == Origin::index) {
    return for_each_stretch<Real>(
        sampling, points, [&](int first, int count, const auto& at) GRIDWARP_INLINE {
          double line[kRank] = {};
          for (int axis = 1; axis < kRank; ++axis) line[axis] = static_cast<double>(at[axis]);
          Vec<double> at_zero[kRank + 1];
          for (int row = 0; row <= kRank; ++row)
            at_zero[row] = L::splat(matrix.row_times(row, line));
          auto xs = hn::Iota(Full<double>(), 0) + L::splat(static_cast<double>(at[0]));
          for (int point = first; point < first + count;
               point += kLanes<double>, xs = xs + L::splat(kLanes<double>))
            put(point, [&](int row) GRIDWARP_INLINE {
              return hn::MulAdd(L::splat(matrix.entries[row][0]), xs, at_zero[row]);
            });
        });
  }
  number_points(sampling, points, positions);
  for (int point = 0, end = whole_vectors<Real>(points.count); point < end;
       point += kLanes<double>) {
    Vec<double> from[kRank];
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis)
      from[axis] =
          load_as_double(positions.base[axis] + point) + load_as_double(displacement[axis] + point);
    put(point, [&](int row) GRIDWARP_INLINE {
      auto sum = L::splat(matrix.entries[row][kRank]);
      GRIDWARP_UNROLL
      for (int column = 0; column < kRank; ++column)
        sum = hn::MulAdd(L::splat(matrix.entries[row][column]), from[column], sum);
      return sum;
    });
  }
}

// Null if the call has none.
template <int kRank, class Real>
HWY_INLINE const Projection<kRank>* matrix_of(const Sampling& sampling, std::int64_t item,
                                              Positions<Real>& positions) {
  if (!sampling.matrix) return nullptr;
  const std::byte* const at = sampling.matrix->data + item * sampling.matrix->batch_stride *
                                                          size_of(sampling.matrix->dtype);
  if (std::exchange(positions.matrix_at, at) != at) {
    const auto& matrix = positions.matrix.template emplace<kRank>(*sampling.matrix, item);
    positions.fits_fixed_point = kHasFixedPoint<Real> && sampling.source == Origin::index &&
                                 fits_fixed_point(sampling, matrix);
  }
  return std::get_if<kRank>(&positions.matrix);
}

// Sets `base`, and returns the rows that have `along`: those of `positions`, or the coordinates.
template <int kRank, class Real>
HWY_NOINLINE Rows<Real> displace(const Sampling& sampling, Rows<Real> coordinates,
                                 std::int64_t item, const PointSet& points,
                                 Positions<Real>& positions) {
  const Rows<Real> own{positions.along[0], kRowStride<Real>};
  positions.points = points.count;
  if (!sampling.is_warp()) {
    const int padded = whole_vectors<Real>(points.count);
    for (int axis = 0; axis < kRank; ++axis) std::fill_n(positions.base[axis], padded, 0);
    if (sampling.source == Origin::points) return coordinates;
    for (int axis = 0; axis < kRank; ++axis)
      scale_grid_in_float32(sampling, axis, coordinates[axis], padded, own[axis]);
    return own;
  }
  const Projection<kRank>* const matrix = matrix_of<kRank>(sampling, item, positions);
  if constexpr (kHasFixedPoint<Real>) {
    if (positions.fits_fixed_point) {
      for_each_stretch<Real>(
          sampling, points, [&](int first, int count, const auto& at) GRIDWARP_INLINE {
            MatrixLine<kRank> line(sampling, *matrix, at, 0);
            for (int point = first; point < first + count; point += kLanes<Real>) {
              FixedPosition of_axis[kRank]{};
              line.take(kLanes<Real>, of_axis);
              for (int axis = 0; axis < kRank; ++axis) {
                store(hn::ConvertTo(Full<Real>(), of_axis[axis].whole),
                      positions.base[axis] + point);
                store(of_axis[axis].fraction, own[axis] + point);
              }
            }
          });
      return own;
    }
  }
  if (matrix == nullptr) {
    number_points(sampling, points, positions);
    if (!sampling.has_own_pixels()) return coordinates;
    for (int axis = 0; axis < kRank; ++axis)
      std::fill_n(own[axis], whole_vectors<Real>(points.count), 0);
    return own;
  }
  project(sampling, *matrix, coordinates, points, positions);
  return own;
}

template <int kRank, class Real>
void cut_off(const Sampling& sampling, Rows<Real> along, Positions<Real>& positions) {
  using L = Simd<Real>;
  const Cutoff cutoff = sampling.cutoff;
  Real extent[kRank];
  for (int axis = 0; axis < kRank; ++axis)
    extent[axis] = static_cast<Real>(sampling.whole_extent[axis]);
  for (int point = 0, points = positions.points; point < points; point += kLanes<Real>) {
    auto is_within = hn::FirstN(Full<Real>(), kLanes<Real>);
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      auto position = geometry::split<L>(load(along[axis] + point));
      position.whole = position.whole + load(positions.base[axis] + point);
      is_within = L::both(is_within, geometry::is_within<L>(position, extent[axis], cutoff));
    }
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      Real* const base = positions.base[axis] + point;
      store(L::select(is_within, load(base), L::splat(std::numeric_limits<Real>::quiet_NaN())),
            base);
    }
  }
}

template <class Real>
void find_positions(const Sampling& sampling, Rows<Real> coordinates, std::int64_t item,
                    const PointSet& points, Positions<Real>& positions) {
  assert(sampling.source != Origin::grid);
  visit_up_to<kMaxSpatialRank>(sampling.rank, [&](auto rank) {
    const Rows<Real> along = displace<rank>(sampling, coordinates, item, points, positions);
    if (sampling.cutoff != Cutoff::none) cut_off<rank>(sampling, along, positions);
    if (along.data == positions.along[0] && !sampling.rounds_half_up()) return;
    for (int axis = 0; axis < rank; ++axis) {
      for (int point = 0; point < points.count; point += kLanes<Real>) {
        const auto value = load(along[axis] + point);
        store(sampling.rounds_half_up() ? geometry::round_half_up<Simd<Real>>(value) : value,
              positions.along[axis] + point);
      }
    }
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
