// From each source of coordinates to positions in pixels. A source is one loop, which hands each
// vector to a *sink*: a Keeper, or the Sieve that goes on to its taps.
#pragma once

#include "cpu/kernels/taps-inl.h"
#include "cpu/kernels/warp-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real>
struct PositionJob {
  // The axes are taken in the order of the coordinates in memory.
  [[nodiscard]] int axis_at(int index) const {
    return coordinates.is_interleaved && coordinates.rows.stride < 0 ? sampling.rank - 1 - index
                                                                     : index;
  }

  const Sampling& sampling;
  Coordinates<Real> coordinates;
  std::int64_t item;
  const PointSet& points;
  Taps<Real>& taps;
  const BoxRequest<Real>* request;
};

// The *code* of a whole position is that number plus a constant, as an unsigned integer, so that
// arithmetic on it wraps round. Adding a bias to a position leaves one in its bits.
template <class Real>
using Code = hwy::MakeUnsigned<Real>;

// Stores the positions.
template <class Real, int kAxes>
class Keeper {
 public:
  using L = Simd<Real>;
  static constexpr int kRank = kAxes;
  static constexpr bool kIsNearest = false;
  static constexpr bool kTakesGrids = false;  // only the pixel functions adjust their positions

  HWY_INLINE explicit Keeper(const PositionJob<Real>& job, Code<Real> /*zero*/ = 0) {
    for (int index = 0; index < kRank; ++index) {
      wholes_[index] = job.taps.whole[job.axis_at(index)];
      fractions_[index] = job.taps.fraction[job.axis_at(index)];
    }
  }

  // For `count` points, which lie within one aligned vector. The lanes beyond them are written too,
  // and the next points overwrite them.
  HWY_INLINE void take(int point, int /*count*/, const geometry::Position<L> (&of_axis)[kRank]) {
    keep_wholes(point, of_axis);
    keep_fractions(point, of_axis);
  }

  // For a source that has the codes anyway.
  HWY_INLINE void take(int point, int count, const geometry::Position<L> (&of_axis)[kRank],
                       const Vec<Code<Real>> (& /*codes*/)[kRank]) {
    take(point, count, of_axis);
  }

  HWY_INLINE void finish() const {}

  HWY_INLINE void keep_wholes(int point, const geometry::Position<L> (&of_axis)[kRank]) {
    repeat<kRank>([&](auto index)
                      GRIDWARP_INLINE { store(of_axis[index].whole, wholes_[index] + point); });
  }

  HWY_INLINE void keep_fractions(int point, const geometry::Position<L> (&of_axis)[kRank]) {
    repeat<kRank>([&](auto index) GRIDWARP_INLINE {
      store(of_axis[index].fraction, fractions_[index] + point);
    });
  }

 private:
  Real* wholes_[kRank];
  Real* fractions_[kRank];
};

// In a call in which only the offsets need 64 bits, a grid's positions are still those of float32.
template <class Real>
HWY_INLINE Vec<Real> scale_in_float32(Vec<Real> coordinates, double scale, double shift) {
  Real lanes[kLanes<Real>];
  store(coordinates, lanes);
  for (Real& lane : lanes)
    lane = (static_cast<float>(lane) + 1) * static_cast<float>(scale) + static_cast<float>(shift);
  return load(lanes);
}

template <class Real>
HWY_INLINE Vec<Real> rounded_half_up(Vec<Real> whole, Vec<Real> fraction) {
  return whole + Simd<Real>::flag(fraction >= Simd<Real>::splat(0.5));
}

// A displacement counts from the wholes that the job's taps have.
template <class Sink, Origin kOrigin, bool kIsInterleaved, class Real>
HWY_NOINLINE HWY_FLATTEN void follow_coordinates(const PositionJob<Real>& job) {
  using L = Simd<Real>;
  constexpr int kRank = Sink::kRank;
  const Sampling& sampling = job.sampling;
  const bool is_narrow = std::is_same_v<Real, double> && !sampling.float64;
  const auto shift = L::splat(static_cast<Real>(sampling.shift));
  Vec<Real> scale[kRank];
  const Real* rows[kRank];
  const Real* bases[kRank];
  for (int index = 0; index < kRank; ++index) {
    scale[index] = L::splat(static_cast<Real>(sampling.scale[job.axis_at(index)]));
    rows[index] = job.coordinates.rows[job.axis_at(index)];
    bases[index] = job.taps.whole[job.axis_at(index)];
  }
  Sink sink(job, std::bit_cast<Code<Real>>(kRoundingBias<Real>));
  for (std::int64_t point = 0, end = job.points.count; point < end; point += kLanes<Real>) {
    Vec<Real> coordinates[kRank];
    if constexpr (kIsInterleaved) {
      load_interleaved(Full<Real>(), rows[0] + point * kRank, coordinates);
      prefetch_ahead(rows[0] + point * kRank, kLanes<Real>, kRank);
    } else {
      repeat<kRank>([&](auto index) GRIDWARP_INLINE {
        coordinates[index] = load(rows[index] + point);
        prefetch_ahead(rows[index] + point);
      });
    }
    geometry::Position<L> of_axis[kRank]{};
    repeat<kRank>([&](auto index) GRIDWARP_INLINE {
      auto along = coordinates[index];
      if constexpr (kOrigin == Origin::grid) {
        along = is_narrow ? scale_in_float32<Real>(along, sampling.scale[job.axis_at(index)],
                                                   sampling.shift)
                          : (along + L::splat(1)) * scale[index] + shift;
      }
      auto [whole, fraction] = geometry::split<L>(along);
      if constexpr (Sink::kIsNearest)
        whole = kOrigin == Origin::grid ? along : rounded_half_up<Real>(whole, fraction);
      if constexpr (kOrigin == Origin::displacement) whole = whole + load(bases[index] + point);
      // As at an edge, so that a point's result does not depend on the others of its vector. It
      // also replaces the NaN that an infinity leaves, so a kept position can be split again.
      if constexpr (kOrigin != Origin::grid) fraction = geometry::below_one<L>(fraction);
      of_axis[index] = {whole, fraction};
    });
    sink.take(static_cast<int>(point), kLanes<Real>, of_axis);
  }
  sink.finish();
}

// Requires fits_fixed_point().
template <class Sink, bool kIsProjective>
HWY_NOINLINE HWY_FLATTEN void follow_lines(const PositionJob<float>& job,
                                           const Projection<Sink::kRank>& matrix) {
  Sink sink(job, kFixedPointZero);
  for_each_stretch<float>(
      job.sampling, job.points, [&](int first, int count, const auto& at) GRIDWARP_INLINE {
        MatrixLine<Sink::kRank, kIsProjective> line(job.sampling, matrix, at, Sink::kIsNearest);
        const auto take = [&](int point, int points) GRIDWARP_INLINE {
          geometry::Position<Simd<float>> of_axis[Sink::kRank]{};
          Vec<Code<float>> codes[Sink::kRank];
          line.take(points, of_axis, codes);
          sink.take(point, points, of_axis, codes);
        };
        const int end = first + count;
        int point = std::min(whole_vectors<float>(first), end);
        if (point > first) take(first, point - first);
        for (; point + kLanes<float> <= end; point += kLanes<float>) take(point, kLanes<float>);
        if (point < end) take(point, end - point);
      });
  sink.finish();
}

// Takes the positions that the job's taps have.
template <class Sink, class Real>
void follow_kept(PositionJob<Real> job) {
  job.coordinates = {{job.taps.fraction[0], kRowStride<Real>}, false};
  follow_coordinates<Sink, Origin::displacement, false>(job);
}

template <class Sink, class Real>
HWY_INLINE void follow_source(const PositionJob<Real>& job) {
  constexpr int kRank = Sink::kRank;
  const Sampling& sampling = job.sampling;
  const auto follow = [&]<Origin kOrigin>() {
    job.coordinates.is_interleaved ? follow_coordinates<Sink, kOrigin, (kRank > 1)>(job)
                                   : follow_coordinates<Sink, kOrigin, false>(job);
  };
  if constexpr (Sink::kTakesGrids) {
    if (sampling.source == Origin::grid) return follow.template operator()<Origin::grid>();
  }
  if (sampling.source == Origin::points) return follow.template operator()<Origin::points>();
  if (const auto* const matrix = matrix_of<kRank>(sampling, job.item, job.taps)) {
    if constexpr (kHasFixedPoint<Real>) {
      if (job.taps.fits_fixed_point)
        return matrix->is_projective ? follow_lines<Sink, true>(job, *matrix)
                                     : follow_lines<Sink, false>(job, *matrix);
    }
    project(sampling, *matrix, job.coordinates.rows, job.points, job.taps);
    return follow_kept<Sink>(job);
  }
  number_points(sampling, job.points, job.taps);
  if (!sampling.has_own_pixels()) return follow.template operator()<Origin::displacement>();
  for (int axis = 0; axis < kRank; ++axis)
    std::fill_n(job.taps.fraction[axis], whole_vectors<Real>(job.points.count), 0);
  follow_kept<Sink>(job);
}

// For one vector.
template <int kRank, class Real>
HWY_INLINE void cut_off(const Sampling& sampling, Positions<Real>& positions, int point) {
  using L = Simd<Real>;
  auto is_within = hn::FirstN(Full<Real>(), kLanes<Real>);
  repeat<kRank>([&](auto axis) GRIDWARP_INLINE {
    const geometry::Position<L> position{load(positions.whole[axis] + point),
                                         load(positions.fraction[axis] + point)};
    const auto extent = static_cast<Real>(sampling.whole_extent[axis]);
    is_within = L::both(is_within, geometry::is_within<L>(position, extent, sampling.cutoff));
  });
  repeat<kRank>([&](auto axis) GRIDWARP_INLINE {
    Real* const whole = positions.whole[axis] + point;
    store(L::select(is_within, load(whole), L::splat(std::numeric_limits<Real>::quiet_NaN())),
          whole);
  });
}

template <class Real>
void find_positions(const Sampling& sampling, Coordinates<Real> coordinates, std::int64_t item,
                    const PointSet& points, Taps<Real>& taps) {
  using L = Simd<Real>;
  assert(sampling.source != Origin::grid);
  taps.points = points.count;
  visit_up_to<kMaxSpatialRank>(sampling.rank, [&](auto rank) {
    follow_source<Keeper<Real, rank>, Real>({sampling, coordinates, item, points, taps, nullptr});
    for (int point = 0; point < points.count && sampling.cutoff != Cutoff::none;
         point += kLanes<Real>)
      cut_off<rank>(sampling, taps, point);
  });
  for (int axis = 0; axis < sampling.rank && sampling.rounds_half_up(); ++axis) {
    for_each_vector<Real>(points.count, [&](int point) GRIDWARP_INLINE {
      Real* const whole = taps.whole[axis] + point;
      store(rounded_half_up<Real>(load(whole), load(taps.fraction[axis] + point)), whole);
      store(L::splat(0), taps.fraction[axis] + point);
    });
  }
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
