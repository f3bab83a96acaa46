// From each source of coordinates to positions in pixels.
#pragma once

#include "core/geometry.h"
#include "cpu/kernels/simd-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// A position that is `base` whole pixels beyond `along`.
template <class Real>
struct Displaced {
  [[nodiscard]] HWY_INLINE geometry::Position<Simd<Real>> split() const {
    auto position = geometry::split<Simd<Real>>(along);
    position.whole = position.whole + base;
    return position;
  }

  Vec<Real> base;
  Vec<Real> along;
};

template <class Real>
void whole_pixels(const Positions<Real>& positions, int axis, Real* pixels) {
  using L = Simd<Real>;
  const auto lowest = L::splat(-std::numeric_limits<Real>::infinity());
  for (int point = 0; point < positions.points; point += kLanes<Real>) {
    const auto whole = load(positions.base[axis] + point) + L::floor(load(positions.along[axis] + point));
    store(L::select(whole > lowest, whole, lowest), pixels + point);
  }
}

// For a call in which only the offsets need 64 bits. The positions are still defined in float32.
template <class Real>
void scale_grid_in_float32(const Sampling& sampling, int axis, const Real* from, int points, Real* to) {
  const auto shift = static_cast<float>(sampling.shift);
  const auto scale = static_cast<float>(sampling.scale[axis]);
  for (int point = 0; point < points; ++point) to[point] = (static_cast<float>(from[point]) + 1) * scale + shift;
}

template <class Real>
HWY_INLINE int whole_vectors(int points) {
  return (points + kLanes<Real> - 1) & -kLanes<Real>;
}

// Calls visit(index in the block, count, {x, y, z}) for each stretch of a set that lies within one
// line of the output, and within one multiple of kBlockPoints along it. The last one goes on to the
// end of its vector.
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
      const auto count = static_cast<int>(std::min(
          {std::int64_t{end} - index, width - at[0], kBlockPoints - whole[0] % kBlockPoints}));
      visit(index, index + count == points.count ? whole_vectors<Real>(points.count) - index : count, whole);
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
  for_each_stretch<Real>(sampling, points,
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

// An affine map of the indices of one stretch, in float32 and yet exact. A line has an anchor every
// kBlockPoints, in float64. The step along x is cut into 16 bits, whose multiples up to there are
// exact, and a remainder, whose multiples are small. So a position depends on its index alone, and
// not on its block. It takes the matrices of is_moderate_and_affine().
template <int kRank>
class AffineLine {
 public:
  static_assert(kBlockPoints <= 256);

  HWY_INLINE AffineLine(const Projection<kRank>& matrix, const PerAxis<std::int64_t>& at) {
    const std::int64_t from_anchor = at[0] % kBlockPoints;
    double anchor[kRank];
    for (int axis = 0; axis < kRank; ++axis) anchor[axis] = static_cast<double>(at[axis] - (axis == 0 ? from_anchor : 0));
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const double start = matrix.row_times(axis, anchor);
      const double step = matrix.entries[axis][0];
      const auto coarse = std::bit_cast<float>(std::bit_cast<std::uint32_t>(static_cast<float>(step)) & 0xFFFFFF00);
      coarse_[axis] = L::splat(coarse);
      fine_[axis] = L::splat(static_cast<float>(step - coarse));
      whole_[axis] = L::splat(static_cast<float>(std::floor(start)));
      fraction_[axis] = L::splat(static_cast<float>(start - std::floor(start)));
    }
    steps_ = hn::Iota(Full<float>(), 0) + L::splat(static_cast<float>(from_anchor));
  }

  [[nodiscard]] HWY_INLINE Displaced<float> at(int axis) const {
    const auto moved = geometry::split<L>(steps_ * coarse_[axis]);
    return {whole_[axis] + moved.whole, moved.fraction + hn::MulAdd(steps_, fine_[axis], fraction_[axis])};
  }

  HWY_INLINE void advance() { steps_ = steps_ + L::splat(kLanes<float>); }

 private:
  using L = Simd<float>;

  Vec<float> coarse_[kRank];
  Vec<float> fine_[kRank];
  Vec<float> whole_[kRank];
  Vec<float> fraction_[kRank];
  Vec<float> steps_;
};

// Replaces each index and displacement by the whole and the fraction of where the matrix takes it.
template <class Real, int kRank, bool kDisplaced, bool kProjective>
void project(const Projection<kRank> matrix, Rows<Real> displacement, Positions<Real>& positions) {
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
  for (int point = 0, end = whole_vectors<Real>(positions.points); point < end;
       point += kLanes<double>) {
    Vec<double> from[kRank];
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      from[axis] = get(positions.base[axis] + point);
      if constexpr (kDisplaced) from[axis] = from[axis] + get(displacement[axis] + point);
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

// Null if the call has none.
template <int kRank, class Real>
HWY_INLINE const Projection<kRank>* matrix_of(const Sampling& sampling, std::int64_t item, Positions<Real>& positions) {
  if (!sampling.matrix) return nullptr;
  const std::byte* const at = sampling.matrix->data + item * sampling.matrix->batch_stride * size_of(sampling.matrix->dtype);
  if (std::exchange(positions.matrix_at, at) != at) {
    const auto& matrix = positions.matrix.template emplace<kRank>(*sampling.matrix, item);
    positions.is_steppable = std::is_same_v<Real, float> && sampling.source == Origin::index && is_moderate_and_affine(matrix);
  }
  return std::get_if<kRank>(&positions.matrix);
}

// Sets `base`, and returns the rows that have `along`: those of `positions`, or the coordinates.
template <int kRank, class Real>
HWY_NOINLINE Rows<Real> displace(const Sampling& sampling, Rows<Real> coordinates, std::int64_t item, const PointSet& points,
                                 Positions<Real>& positions) {
  const Rows<Real> own{positions.along[0], kRowStride<Real>};
  positions.points = points.count;
  if (!sampling.is_warp()) {
    const int padded = whole_vectors<Real>(points.count);
    for (int axis = 0; axis < kRank; ++axis) std::fill_n(positions.base[axis], padded, 0);
    if (sampling.source == Origin::points) return coordinates;
    for (int axis = 0; axis < kRank; ++axis) scale_grid_in_float32(sampling, axis, coordinates[axis], padded, own[axis]);
    return own;
  }
  const Projection<kRank>* const matrix = matrix_of<kRank>(sampling, item, positions);
  if constexpr (std::is_same_v<Real, float>) {
    if (positions.is_steppable) {
      for_each_stretch<Real>(sampling, points, [&](int first, int count, const auto& at) GRIDWARP_INLINE {
        AffineLine<kRank> line(*matrix, at);
        for (int point = first; point < first + count; point += kLanes<Real>, line.advance()) {
          for (int axis = 0; axis < kRank; ++axis) {
            store(line.at(axis).base, positions.base[axis] + point);
            store(line.at(axis).along, own[axis] + point);
          }
        }
      });
      return own;
    }
  }
  number_points(sampling, points, positions);
  if (matrix == nullptr) return coordinates;
  if (sampling.source == Origin::index) {
    (matrix->is_projective ? project<Real, kRank, false, true> : project<Real, kRank, false, false>)(*matrix, coordinates, positions);
  } else {
    (matrix->is_projective ? project<Real, kRank, true, true> : project<Real, kRank, true, false>)(*matrix, coordinates, positions);
  }
  return own;
}

template <class Real>
void find_positions(const Sampling& sampling, Rows<Real> coordinates, std::int64_t item, const PointSet& points,
                    Positions<Real>& positions) {
  assert(sampling.source != Origin::grid);
  visit_up_to<kMaxSpatialRank>(sampling.rank, [&](auto rank) {
    const Rows<Real> along = displace<rank>(sampling, coordinates, item, points, positions);
    for (int axis = 0; axis < rank; ++axis) {
      for (int point = 0; point < points.count; point += kLanes<Real>) {
        const auto value = load(along[axis] + point);
        store(sampling.rounds_half_up() ? geometry::round_half_up<Simd<Real>>(value) : value, positions.along[axis] + point);
      }
    }
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
