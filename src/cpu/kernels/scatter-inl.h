// The mover that adds into an image, with a channel in each lane.
#pragma once

#include "cpu/kernels/adjacent-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Tag, class Real>
HWY_INLINE hn::Vec<Tag> load_as_double(Tag tag, const Real* from) {
  const auto own = hn::LoadU(hn::Rebind<Real, Tag>(), from);
  if constexpr (std::is_same_v<Real, double>) {
    return own;
  } else {
    return hn::PromoteTo(tag, own);
  }
}

// One vector of points, with the channels of each side by side, in parts of up to 4.
template <int kChannels, class Real>
struct Interleaved {
  static constexpr int kPart = std::min(kChannels, 4);

  // Channels beyond the last repeat it. They are summed too, and dropped.
  HWY_INLINE Interleaved(const Addends<Real>& addends, int point) {
    GRIDWARP_UNROLL
    for (int first = 0; first < kChannels; first += kPart) {
      Vec<Real> vectors[kPart];
      GRIDWARP_UNROLL
      for (int index = 0; index < kPart; ++index) {
        const int channel = std::min(first + index, addends.channels - 1);
        vectors[index] = load(addends.rows[channel] + point);
        prefetch(addends.upcoming + channel * addends.upcoming_stride + point * sizeof(Real));
      }
      store_interleaved(vectors, values + first * kLanes<Real>);
    }
  }

  [[nodiscard]] HWY_INLINE const Real* at(int lane, int channel) const {
    return values + channel / kPart * kPart * kLanes<Real> + lane * kPart + channel % kPart;
  }

  alignas(kCacheLine) Real values[kChannels * kLanes<Real>];
};

// Adds `count` points of one vector. address(lane, corner) gives the sums of that corner's pixel.
template <int kCorners, int kChannels, class Real, class Address>
HWY_INLINE void add_points(const double* weights, const Interleaved<kChannels, Real>& values,
                           int count, const Address& address) {
  constexpr int kWidth = std::min(kChannels, kLanes<double>);
  const hn::CappedTag<double, kWidth> tag;
  for (int lane = 0; lane < count; ++lane) {
    hn::Vec<decltype(tag)> value[kChannels / kWidth];
    if constexpr (kWidth > Interleaved<kChannels, Real>::kPart) {
      const hn::Half<decltype(tag)> half;
      value[0] = Combine(tag, load_as_double(half, values.at(lane, kWidth / 2)),
                         load_as_double(half, values.at(lane, 0)));
    } else {
      GRIDWARP_UNROLL
      for (int part = 0; part < kChannels / kWidth; ++part)
        value[part] = load_as_double(tag, values.at(lane, part * kWidth));
    }
    GRIDWARP_UNROLL
    for (int corner = 0; corner < kCorners; ++corner) {
      const auto weight = hn::Set(tag, weights[corner * kLanes<Real> + lane]);
      double* const pixel = address(lane, corner);
      GRIDWARP_UNROLL
      for (int part = 0; part < kChannels / kWidth; ++part) {
        double* const sums = pixel + part * kWidth;
        hn::StoreU(hn::MulAdd(weight, value[part], hn::LoadU(tag, sums)), tag, sums);
      }
    }
  }
}

template <int kChannels, int kCorners, class Real>
void scatter_block(const Taps<Real>& taps, const Addends<Real> addends, double* sums,
                   std::int64_t spare) {
  using L = Simd<Real>;
  constexpr int kSlots = kCorners * kLanes<Real>;
  static_assert(kLanes<Real> <= kSparePixels);
  // Each lane has a spare pixel of its own, so that outside corners do not wait for each other.
  const auto spare_offsets =
      L::splat_offset(spare) + hn::Iota(Full<Offset<Real>>(), 0) * L::splat_offset(kChannels);
  double* stepped[kCorners];
  for (int corner = 0; corner < kCorners; ++corner) stepped[corner] = sums + taps.step[corner];

  for (int point = 0; point < taps.points; point += kLanes<Real>) {
    if (taps.reach[point] == Reach::outside) continue;
    const int first = point * kCorners;
    const int count = std::min(kLanes<Real>, taps.points - point);
    const Interleaved<kChannels, Real> vector_values(addends, point);
    for (int axis = 0; axis < taps.rank; ++axis)
      prefetch(taps.next_coordinates[axis] + point * sizeof(Real));
    alignas(kCacheLine) double weights[kSlots];
    for (int slot = 0; slot < kSlots; ++slot) weights[slot] = taps.weight[first + slot];

    if (taps.reach[point] == Reach::interior) {
      // A local copy, which the stores cannot alias.
      alignas(kCacheLine) Offset<Real> offsets[kLanes<Real>];
      store(load(taps.offset + first), offsets);
      add_points<kCorners>(weights, vector_values, count,
                           [&](int lane, int corner)
                               GRIDWARP_INLINE { return stepped[corner] + offsets[lane]; });
    } else {
      alignas(kCacheLine) Offset<Real> offsets[kSlots];
      for (int slot = 0; slot < kSlots; slot += kLanes<Real>) {
        const auto inside = L::is_set(load(taps.inside + first + slot));
        store(L::select_offset(inside, load(taps.offset + first + slot), spare_offsets),
              offsets + slot);
      }
      add_points<kCorners>(weights, vector_values, count,
                           [&](int lane, int corner) GRIDWARP_INLINE {
                             return sums + offsets[corner * kLanes<Real> + lane];
                           });
    }
  }
}

template <int kChannels, int kCorners = 1, class Real>
void scatter_corners(const Taps<Real>& taps, const Addends<Real> addends, double* sums,
                     std::int64_t spare) {
  if (taps.corners == kCorners) {
    scatter_block<kChannels, kCorners>(taps, addends, sums, spare);
  } else if constexpr (kCorners < kMaxCorners) {
    scatter_corners<kChannels, kCorners == 16 ? 64 : 2 * kCorners>(taps, addends, sums, spare);
  }
}

template <class Visit>
HWY_INLINE void visit_group(int group, const Visit& visit) {
  if (group == 1) return visit(Constant<1>());
  if (group == 2) return visit(Constant<2>());
  if (group == 4) return visit(Constant<4>());
  return visit(Constant<8>());
}

template <class Real>
void scatter(const Taps<Real>& taps, const Addends<Real>& addends, int group, double* sums,
             std::int64_t spare) {
  visit_group(group, [&](auto size) { scatter_corners<size>(taps, addends, sums, spare); });
}

// Requires count >= kLanes. The last vector overlaps the one before.
template <int kChannels, class Real>
void round_pixels(const double* sums, int count, int channels, Rows<Real> rows) {
  constexpr int kPart = std::min(kChannels, 4);
  for (int next = 0; next < count; next += kLanes<Real>) {
    const int point = std::min(next, count - kLanes<Real>);
    GRIDWARP_UNROLL
    for (int first = 0; first < kChannels; first += kPart) {
      alignas(kCacheLine) Real rounded[kPart * kLanes<Real>];
      GRIDWARP_UNROLL
      for (int lane = 0; lane < kLanes<Real>; ++lane) {
        for (int index = 0; index < kPart; ++index)
          rounded[lane * kPart + index] =
              static_cast<Real>(sums[(point + lane) * kChannels + first + index]);
      }
      Vec<Real> vectors[kPart];
      if constexpr (kPart == 4) {
        load_adjacent<Real>([&](int lane) GRIDWARP_INLINE { return rounded + lane * kPart; }, false,
                            vectors);
      } else {
        load_interleaved(rounded, vectors);
      }
      GRIDWARP_UNROLL
      for (int index = 0; index < kPart; ++index) {
        if (first + index < channels) store(vectors[index], rows[first + index] + point);
      }
    }
  }
}

template <class Real>
void round_sums(const double* sums, int count, int channels, int group, Rows<Real> rows) {
  visit_group(group, [&](auto size) { round_pixels<size>(sums, count, channels, rows); });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
