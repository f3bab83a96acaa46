// Gather and dot for one channel, with a point in each lane. Any type and any strides.
//
// The taps are first copied out with plain loads, a whole row of them at a time where they are
// adjacent. Gather instructions need a load for every tap, and many processors run them slowly.
#pragma once

#include "cpu/kernels/rows-inl.h"
#include "cpu/kernels/simd-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Copies the taps of the interior vector whose first corners are at `offsets`.
template <int kBytes, int kTaps, class Real>
HWY_INLINE void fetch_adjacent(const Taps<Real>& taps, const Offset<Real>* offsets,
                               const std::byte* plane, std::byte* to) {
  constexpr int kInRegisters = std::min(kLanes<Real>, 8);
  constexpr int kRowBytes = kTaps * kBytes;
  const int corners = taps.corners;
  GRIDWARP_UNROLL
  for (int first = 0; first < kLanes<Real>; first += kInRegisters) {
    std::int64_t starts[kInRegisters];
    GRIDWARP_UNROLL
    for (int lane = 0; lane < kInRegisters; ++lane) starts[lane] = offsets[first + lane];
    for (int corner = 0; corner < corners; corner += kTaps) {
      const std::byte* const row = plane + taps.step[corner] * kBytes;
      std::byte* const lanes = to + corner * kLanes<Real> * kBytes + first * kRowBytes;
      GRIDWARP_UNROLL
      for (int lane = 0; lane < kInRegisters; ++lane) {
        std::memcpy(lanes + lane * kRowBytes, row + starts[lane] * kBytes, kRowBytes);
      }
    }
  }
}

// Copies all taps of a block. Within each row of corners, the taps of a lane stay side by side.
template <int kBytes, int kTaps, class Real>
HWY_NOINLINE void fetch_bytes(const Taps<Real>& taps, const std::byte* plane, std::byte* fetched) {
  const int corners = taps.corners;
  const bool adjacent = taps.step[1] == 1;
  for (int point = 0, points = taps.points; point < points; point += kLanes<Real>) {
    const Reach reach = taps.reach[point];
    const Offset<Real>* const offsets = taps.offset + point * corners;
    std::byte* const to = fetched + point * corners * kBytes;
    if (reach == Reach::interior && adjacent) {
      fetch_adjacent<kBytes, kTaps>(taps, offsets, plane, to);
    } else if (reach != Reach::outside) {
      for (int corner = 0; corner < corners; ++corner) {
        const bool stepped = reach == Reach::interior;
        const std::byte* const from = plane + (stepped ? taps.step[corner] * kBytes : 0);
        const Offset<Real>* const starts = offsets + (stepped ? 0 : corner * kLanes<Real>);
        const int tap = corner & (kTaps - 1);
        std::byte* const lanes = to + ((corner - tap) * kLanes<Real> + tap) * kBytes;
        GRIDWARP_UNROLL
        for (int lane = 0; lane < kLanes<Real>; ++lane) {
          std::memcpy(lanes + lane * kTaps * kBytes, from + std::int64_t{starts[lane]} * kBytes,
                      kBytes);
        }
      }
    }
  }
}

// Leaves the taps of one channel in fetched.values.
template <int kTaps, class Real>
void fetch(const Taps<Real>& taps, const Slice& slice, int channel, Fetched<Real>& fetched) {
  const std::byte* const plane = slice.array.at(slice.item, slice.first_channel + channel);
  if (slice.array.dtype == kDTypeOf<Real>) {
    fetch_bytes<sizeof(Real), kTaps>(taps, plane, reinterpret_cast<std::byte*>(fetched.values));
    return;
  }
  visit_interpolable(slice.array.dtype, [&](auto type) {
    using T = decltype(type);
    if constexpr (sizeof(T) < sizeof(Real)) {
      const int vectors = (taps.points + kLanes<Real> - 1) / kLanes<Real>;
      fetch_bytes<sizeof(T), kTaps>(taps, plane, fetched.raw);
      move_line<Flow::to_rows>(reinterpret_cast<T*>(fetched.raw), 1, fetched.values,
                               vectors * kLanes<Real> * taps.corners);
    }
  });
}

// Calls visit(slot, pixels) for each corner of the vector that starts at `point`.
template <int kTaps, bool kEdge, class Real, class Visit>
HWY_INLINE void for_each_fetched(const Taps<Real>& taps, const Real* fetched, int point,
                                 int corners, Vec<Real> fill, const Visit& visit) {
  using L = Simd<Real>;
  const int end = (point + kLanes<Real>)*corners;
  for (int row = point * corners; row < end; row += kTaps * kLanes<Real>) {
    Vec<Real> pixels[kTaps];
    load_interleaved(fetched + row, pixels);
    GRIDWARP_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      const int slot = row + tap * kLanes<Real>;
      visit(slot, kEdge ? L::select(L::is_set(load(taps.inside + slot)), pixels[tap], fill)
                        : pixels[tap]);
    }
  }
}

template <int kTaps, class Real>
void gather_points(const Taps<Real>& taps, const Real* fetched, Real fill_value, Real* values) {
  using L = Simd<Real>;
  const auto fill = L::splat(fill_value);
  // Exact, where a weighted sum of the fill value would not be.
  const auto uncovered = taps.differentiated ? L::splat(0) : fill;
  const int corners = taps.corners;
  for (int point = 0, points = taps.points; point < points; point += kLanes<Real>) {
    auto sum = L::splat(0);
    const auto add = [&](int slot, Vec<Real> pixels) GRIDWARP_INLINE {
      sum = hn::MulAdd(load(taps.weight + slot), pixels, sum);
    };
    if (taps.reach[point] == Reach::interior) {
      for_each_fetched<kTaps, false>(taps, fetched, point, corners, fill, add);
    } else {
      if (taps.reach[point] == Reach::edge) {
        for_each_fetched<kTaps, true>(taps, fetched, point, corners, fill, add);
      }
      sum = L::select(L::is_set(load(taps.covered + point)), sum, uncovered);
    }
    store(sum, values + point);
  }
}

template <int kTaps, class Real>
void dot_points(const Taps<Real>& taps, const Real* fetched, Real fill_value, const Real* values,
                Real* dots) {
  const auto fill = Simd<Real>::splat(fill_value);
  const int corners = taps.corners;
  for (int point = 0, points = taps.points; point < points; point += kLanes<Real>) {
    const auto value = load(values + point);
    const auto add = [&](int slot, Vec<Real> pixels) GRIDWARP_INLINE {
      store(hn::MulAdd(value, pixels, load(dots + slot)), dots + slot);
    };
    if (taps.reach[point] == Reach::interior) {
      for_each_fetched<kTaps, false>(taps, fetched, point, corners, fill, add);
    } else if (taps.reach[point] == Reach::edge) {
      for_each_fetched<kTaps, true>(taps, fetched, point, corners, fill, add);
    }
  }
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
