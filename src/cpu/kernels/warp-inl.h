// Where the points of a warp start: at their own indices, or where a matrix takes those.
#pragma once

#include "cpu/kernels/matrix_line-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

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

// Sets `whole` to each point's own index. A vector may run over into the next stretch, which then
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
          store(xs, positions.whole[0] + point);
          store(ys, positions.whole[1] + point);
          if (rank > 2) store(zs, positions.whole[2] + point);
        }
      });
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

// Sets where the matrix takes each point. A fraction may have been rounded up to 1.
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
      store_rounded(whole, positions.whole[axis] + point);
      // An infinity stays in the whole part alone.
      store_rounded(hn::IfThenElseZero(fraction >= L::splat(0), fraction),
                    positions.fraction[axis] + point);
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
      from[axis] = load_widened(Full<double>(), positions.whole[axis] + point) +
                   load_widened(Full<double>(), displacement[axis] + point);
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

}  // namespace gridwarp::cpu::HWY_NAMESPACE
