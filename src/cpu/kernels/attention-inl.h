// The kernels of deformable attention. Geometry has a query in each lane, and the movers a channel.
#pragma once

#include "core/attention_geometry.h"
#include "cpu/kernels/simd-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// One sample of one vector of queries.
template <class Real, int kRank>
struct LocatedSample {
  using L = Simd<Real>;

  HWY_INLINE LocatedSample(const Samples<Real>& samples, int sample, int query)
      : weight(load(samples.weights[sample] + query)) {
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      extent[axis] = static_cast<Real>(samples.level.extent[axis]);
      const auto location = load(samples.locations[sample * kRank + axis] + query);
      box.place(axis, geometry::position_of_location<L>(location, extent[axis]), extent[axis]);
    }
  }

  [[nodiscard]] HWY_INLINE typename L::Offsets pixel(int corner, const Level& level) const {
    auto index = L::splat_offset(level.first_pixel);
    auto sign = L::splat_offset(0);
    std::int64_t stride = 1;
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const auto tap = L::to_offset(box.taps[axis].pixel[(corner >> axis) & 1]);
      sign = hn::Or(sign, L::range_sign(tap, L::splat_offset(level.extent[axis] - 1)));
      index = index + (axis == 0 ? tap : tap * L::splat_offset(stride));
      stride *= level.extent[axis];
    }
    return L::select_offset(L::is_in_range(sign), index, L::splat_offset(Terms<Real>::kOutside));
  }

  Vec<Real> weight;
  geometry::LinearBox<L, kRank> box{};
  Real extent[kRank];
};

// Calls visit(Constant<rank>(), sample, first query) for each vector.
template <class Real, class Visit>
HWY_INLINE void for_each_sample(const Samples<Real>& samples, int queries, const Visit& visit) {
  const auto run = [&](auto rank) GRIDWARP_INLINE {
    for (int sample = 0; sample < samples.count; ++sample) {
      for (int query = 0; query < queries; query += kLanes<Real>) visit(rank, sample, query);
    }
  };
  samples.rank == 2 ? run(Constant<2>()) : run(Constant<3>());
}

template <class Real>
HWY_FLATTEN void list_terms(const Samples<Real>& given, std::int64_t first_pixel,
                            Terms<Real>& terms) {
  // As copies, these stay in registers across the stores.
  Level level = given.level;
  level.first_pixel = first_pixel;
  const Samples<Real> samples{given, level, given.rank, given.count};
  const int first = terms.count;
  terms.count += samples.count << samples.rank;
  assert(terms.count <= kMostTerms);
  for_each_sample(samples, terms.queries, [&](auto rank, int sample, int query) GRIDWARP_INLINE {
    const LocatedSample<Real, rank> located(samples, sample, query);
    repeat<1 << rank>([&](auto corner) GRIDWARP_INLINE {
      const int term = first + (sample << rank) + corner;
      store(located.pixel(corner, level), terms.pixel[term] + query);
      store(located.weight * located.box.weight(corner), terms.weight[term] + query);
    });
  });
}

// Both are worked out, so that the choice takes no branch, which edges would mispredict.
template <class Real>
HWY_INLINE const Real* row_at(const Features<Real>& features, Offset<Real> pixel) {
  const std::uintptr_t row = opaque(reinterpret_cast<std::uintptr_t>(features.rows.data) +
                                    pixel * (features.rows.stride * sizeof(Real)));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return pixel < 0 ? features.zeros : reinterpret_cast<const Real*>(row);
}

// Covers a row of `width` channels, by calling visit(Constant<vectors>(), first channel).
template <class Real, class Visit>
HWY_INLINE void for_each_slab(std::int64_t width, const Visit& visit) {
  constexpr int kMostVectors = 4;
  for (std::int64_t channel = 0; channel < width; channel += kMostVectors * kLanes<Real>) {
    const auto left = std::min<std::int64_t>((width - channel) / kLanes<Real>, kMostVectors);
    visit_up_to<kMostVectors>(static_cast<int>(left),
                              [&](auto vectors) GRIDWARP_INLINE { visit(vectors, channel); });
  }
}

template <class Real>
void pool_terms(const Terms<Real>& terms, const Features<Real>& given, Rows<Real> sums) {
  const Features<Real> features = given;
  for_each_slab<Real>(features.width, [&](auto vectors, std::int64_t channel) GRIDWARP_INLINE {
    constexpr int kVectors = vectors;
    // Terms take turns between partial sums, so that an addition need not wait for the last one.
    constexpr int kParts = kVectors <= 2 ? 4 : 2;
    for (int query = 0; query < terms.queries; ++query) {
      Vec<Real> parts[kParts * kVectors];
      set_to_zero(parts);
      for (int first = 0; first < terms.count; first += kParts) {
        repeat<kParts>([&](auto part) GRIDWARP_INLINE {
          const Real* const row = row_at(features, terms.pixel[first + part][query]) + channel;
          const auto weight = Simd<Real>::splat(terms.weight[first + part][query]);
          GRIDWARP_UNROLL
          for (int vector = 0; vector < kVectors; ++vector) {
            auto& sum = parts[part * kVectors + vector];
            sum = hn::MulAdd(weight, load(row + vector * kLanes<Real>), sum);
          }
        });
      }
      GRIDWARP_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        auto sum = parts[vector];
        GRIDWARP_UNROLL
        for (int part = 1; part < kParts; ++part) sum = sum + parts[part * kVectors + vector];
        store(sum, sums[query] + channel + vector * kLanes<Real>);
      }
    }
  });
}

// For kCorners terms of one vector of queries: the pixel's row . the query's row of `upstream`.
template <class Real, int kCorners>
HWY_INLINE void dot_corners(const Terms<Real>& terms, int first_term, int first_query,
                            const Features<Real>& features, Rows<Real> upstream,
                            Vec<Real> (&dots)[kCorners]) {
  Vec<Real> products[kCorners][kLanes<Real>];
  for (int lane = 0; lane < kLanes<Real>; ++lane) {
    const int query = std::min(first_query + lane, terms.queries - 1);
    const Real* rows[kCorners];
    GRIDWARP_UNROLL
    for (int corner = 0; corner < kCorners; ++corner)
      rows[corner] = row_at(features, terms.pixel[first_term + corner][query]);
    Vec<Real> sums[kCorners];
    set_to_zero(sums);
    for (std::int64_t channel = 0; channel < features.width; channel += kLanes<Real>) {
      const auto factor = load(upstream[query] + channel);
      GRIDWARP_UNROLL
      for (int corner = 0; corner < kCorners; ++corner)
        sums[corner] = hn::MulAdd(factor, load(rows[corner] + channel), sums[corner]);
    }
    GRIDWARP_UNROLL
    for (int corner = 0; corner < kCorners; ++corner) products[corner][lane] = sums[corner];
  }
  for (int corner = 0; corner < kCorners; ++corner)
    dots[corner] = sum_each(Full<Real>(), products[corner]);
}

template <class Real>
HWY_FLATTEN void differentiate_samples(const Samples<Real>& samples, const Terms<Real>& terms,
                                       const Features<Real>& given, Rows<Real> upstream,
                                       const SampleRows<Real>& gradients) {
  using L = Simd<Real>;
  const Features<Real> features = given;
  for_each_sample(samples, terms.queries, [&](auto rank, int sample, int query) GRIDWARP_INLINE {
    Vec<Real> dots[1 << rank];
    dot_corners(terms, sample << rank, query, features, upstream, dots);
    const LocatedSample<Real, rank> located(samples, sample, query);
    store(located.box.blend(dots), gradients.weights[sample] + query);
    // A sample outside has no slope, whatever its weight and the upstream gradient are.
    const auto is_covered = located.box.is_covered(located.extent);
    repeat<rank>([&](auto axis) GRIDWARP_INLINE {
      const auto slope =
          located.box.blend(dots, axis) * located.weight * L::splat(located.extent[axis]);
      store(hn::IfThenElseZero(is_covered, slope),
            gradients.locations[sample * rank + axis] + query);
    });
  });
}

template <class Real>
void scatter_terms(const Terms<Real>& terms, Rows<Real> upstream, PixelSums<Real>& given) {
  PixelSums<Real> sums = given;
  const int count = terms.count;
  for (int query = 0; query < terms.queries; ++query) {
    double* rows[kMostTerms];
    for (int term = 0; term < count; ++term) {
      Offset<Real>& row = sums.row_of[terms.pixel[term][query]];
      if (row < 0) {
        row = sums.used++;
        for (std::int64_t channel = 0; channel < sums.width; channel += kLanes<double>)
          store(Simd<double>::splat(0), sums.rows[row] + channel);
      }
      rows[term] = sums.rows[row];
    }
    for_each_slab<double>(sums.width, [&](auto vectors, std::int64_t channel) GRIDWARP_INLINE {
      constexpr int kVectors = vectors;
      Vec<double> factors[kVectors];
      GRIDWARP_UNROLL
      for (int vector = 0; vector < kVectors; ++vector)
        factors[vector] =
            load_widened(Full<double>(), upstream[query] + channel + vector * kLanes<double>);
      for (int term = 0; term < count; ++term) {
        const auto weight = Simd<double>::splat(terms.weight[term][query]);
        double* const row = rows[term] + channel;
        GRIDWARP_UNROLL
        for (int vector = 0; vector < kVectors; ++vector) {
          double* const sum = row + vector * kLanes<double>;
          store(hn::MulAdd(weight, factors[vector], load(sum)), sum);
        }
      }
    });
  }
  given.used = sums.used;
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
