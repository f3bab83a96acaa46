// From each source of coordinates to positions in pixels.
#pragma once

#include "core/geometry.h"
#include "cpu/kernels/simd-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real>
HWY_INLINE geometry::Position<Simd<Real>> position_of(const Positions<Real>& positions, bool has_base,
                                              int axis, int point) {
  auto position = geometry::split<Simd<Real>>(load(positions.along[axis] + point));
  if (has_base) position.whole = position.whole + load(positions.base[axis] + point);
  return position;
}

template <class Real>
void whole_pixels(const Positions<Real>& positions, int axis, Real* pixels) {
  using L = Simd<Real>;
  const auto lowest = L::splat(-std::numeric_limits<Real>::infinity());
  for (int point = 0; point < positions.points; point += kLanes<Real>) {
    const auto whole = position_of(positions, positions.has_base, axis, point).whole;
    store(L::select(whole > lowest, whole, lowest), pixels + point);
  }
}

template <class Real>
void scale_grid(const Sampling& sampling, int axis, const Real* from, int points, Real* to) {
  using L = Simd<Real>;
  const auto shift = static_cast<Real>(sampling.shift);
  const auto scale = static_cast<Real>(sampling.scale[axis]);
  if (std::is_same_v<Real, double> && !sampling.float64) {
    // Here only the offsets need 64 bits. The positions are still defined in float32.
    for (int point = 0; point < points || point % kLanes<Real> != 0; ++point) {
      to[point] = (static_cast<float>(from[point]) + 1) * static_cast<float>(scale) +
                  static_cast<float>(shift);
    }
    return;
  }
  for (int point = 0; point < points; point += kLanes<Real>) {
    store((load(from + point) + L::splat(1)) * L::splat(scale) + L::splat(shift), to + point);
  }
}

// Calls visit(index in the block, count, {x, y, z}) for each stretch of a set that lies within one
// line of the output, and within one multiple of kBlockPoints along it.
template <class Visit>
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
      const auto count = static_cast<int>(std::min(
          {std::int64_t{end} - index, width - at[0], kBlockPoints - whole[0] % kBlockPoints}));
      visit(index, count, whole);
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
  for_each_stretch(sampling, points,
                   [&](int first, int count, const PerAxis<std::int64_t>& at) GRIDWARP_INLINE {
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

template <int kRank>
HWY_INLINE bool is_moderate_and_affine(const Projection<kRank>& matrix) {
  bool holds = !matrix.is_projective;
  for (int row = 0; row < kRank; ++row) {
    for (int column = 0; column <= kRank; ++column)
      holds = holds && std::abs(matrix.entries[row][column]) < (column == kRank ? 0x1p22 : 16);
  }
  return holds;
}

// An affine map of the indices, in float32 and yet exact. A line has an anchor every kBlockPoints,
// in float64. The step along x is cut into 16 bits, whose multiples up to there are exact, and a
// remainder, whose multiples are small. So a position depends on its index alone, and not its
// block.
template <int kRank>
void step_along_lines(const Sampling& sampling, const Projection<kRank>& matrix,
                      const PointSet& points, Positions<float>& positions) {
  using L = Simd<float>;
  static_assert(kBlockPoints <= 256);
  for_each_stretch(
      sampling, points, [&](int first, int count, const PerAxis<std::int64_t>& at) GRIDWARP_INLINE {
        const std::int64_t from_anchor = at[0] % kBlockPoints;
        double anchor[kRank];
        for (int axis = 0; axis < kRank; ++axis)
          anchor[axis] = static_cast<double>(at[axis] - (axis == 0 ? from_anchor : 0));
        GRIDWARP_UNROLL
        for (int axis = 0; axis < kRank; ++axis) {
          const double start = matrix.row_times(axis, anchor);
          const double step = matrix.entries[axis][0];
          const auto coarse = std::bit_cast<float>(
              std::bit_cast<std::uint32_t>(static_cast<float>(step)) & 0xFFFFFF00);
          const auto fine = L::splat(static_cast<float>(step - coarse));
          const auto whole = L::splat(static_cast<float>(std::floor(start)));
          const auto fraction = L::splat(static_cast<float>(start - std::floor(start)));
          auto steps = hn::Iota(Full<float>(), 0) + L::splat(static_cast<float>(from_anchor));
          for (int point = first; point < first + count;
               point += kLanes<float>, steps = steps + L::splat(kLanes<float>)) {
            const auto moved = geometry::split<L>(steps * L::splat(coarse));
            store(whole + moved.whole, positions.base[axis] + point);
            store(moved.fraction + hn::MulAdd(steps, fine, fraction),
                  positions.along[axis] + point);
          }
        }
      });
}

// Replaces each index and displacement by the whole and the fraction of where the matrix takes it.
template <class Real, int kRank, bool kDisplaced, bool kProjective>
void project(const Projection<kRank> matrix, Positions<Real>& positions) {
  const Full<double> wide;
  const hn::Rebind<Real, Full<double>> narrow;
  const auto get = [&](const Real* from) GRIDWARP_INLINE {
    if constexpr (std::is_same_v<Real, double>) {
      return load(from);
    } else {
      return hn::PromoteTo(wide, hn::LoadU(narrow, from));
    }
  };
  const auto put = [&](Vec<double> value, Real* to) GRIDWARP_INLINE {
    if constexpr (std::is_same_v<Real, double>) {
      store(value, to);
    } else if constexpr (kLanes<double> == 1) {
      *to = static_cast<Real>(hn::GetLane(value));  // Highway's would lose an infinity
    } else {
      hn::StoreU(hn::DemoteTo(narrow, value), narrow, to);
    }
  };
  for (int point = 0, end = (positions.points + kLanes<Real> - 1) & -kLanes<Real>; point < end;
       point += kLanes<double>) {
    Vec<double> from[kRank];
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      from[axis] = get(positions.base[axis] + point);
      if constexpr (kDisplaced) from[axis] = from[axis] + get(positions.along[axis] + point);
    }
    const auto row_times = [&](int row) GRIDWARP_INLINE {
      auto sum = hn::Set(wide, matrix.entries[row][kRank]);
      GRIDWARP_UNROLL
      for (int column = 0; column < kRank; ++column)
        sum = hn::MulAdd(hn::Set(wide, matrix.entries[row][column]), from[column], sum);
      return sum;
    };
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const auto position = kProjective ? row_times(axis) / row_times(kRank) : row_times(axis);
      const auto whole = hn::Floor(position);
      const auto fraction = position - whole;
      put(whole, positions.base[axis] + point);
      // An infinity stays in the whole part alone.
      put(hn::IfThenElseZero(fraction >= hn::Zero(wide), fraction), positions.along[axis] + point);
    }
  }
}

template <class Real, int kRank>
void apply_matrix(const Sampling& sampling, const MatrixArray& array, std::int64_t item,
                  const PointSet& points, Positions<Real>& positions) {
  const Projection<kRank> matrix(array, item);
  if constexpr (std::is_same_v<Real, float>) {
    if (sampling.source == Origin::index && is_moderate_and_affine(matrix))
      return step_along_lines(sampling, matrix, points, positions);
  }
  number_points(sampling, points, positions);
  if (sampling.source == Origin::index) {
    (matrix.is_projective ? project<Real, kRank, false, true>
                          : project<Real, kRank, false, false>)(matrix, positions);
  } else {
    (matrix.is_projective ? project<Real, kRank, true, true>
                          : project<Real, kRank, true, false>)(matrix, positions);
  }
}

template <class Real>
void find_positions(const Sampling& sampling, Rows<Real> coordinates, std::int64_t item,
                    const PointSet& set, Positions<Real>& positions) {
  const int points = set.count;
  positions.points = points;
  positions.has_base = sampling.is_warp();
  for (int axis = 0; axis < sampling.rank && sampling.source != Origin::index; ++axis) {
    if (sampling.source == Origin::grid) {
      scale_grid(sampling, axis, coordinates[axis], points, positions.along[axis]);
    } else {
      for (int point = 0; point < points; point += kLanes<Real>)
        store(load(coordinates[axis] + point), positions.along[axis] + point);
    }
  }
  // The lanes beyond the last point are computed too, and dropped.
  for (int axis = 0; axis < sampling.rank && positions.has_base; ++axis) {
    const int last_vector = (points - 1) & -kLanes<Real>;
    store(Simd<Real>::splat(0), positions.base[axis] + last_vector);
    if (sampling.source == Origin::index)
      store(Simd<Real>::splat(0), positions.along[axis] + last_vector);
  }
  if (sampling.matrix) {
    (sampling.rank == 2 ? apply_matrix<Real, 2>
     : sampling.rank == 3
         ? apply_matrix<Real, 3>
         : apply_matrix<Real, 1>)(sampling, *sampling.matrix, item, set, positions);
  } else if (positions.has_base) {
    number_points(sampling, set, positions);
  }
  for (int axis = 0; axis < sampling.rank && sampling.rounds_half_up(); ++axis) {
    for (Real* along = positions.along[axis]; along < positions.along[axis] + points;
         along += kLanes<Real>) {
      store(geometry::round_half_up<Simd<Real>>(load(along)), along);
    }
  }
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
