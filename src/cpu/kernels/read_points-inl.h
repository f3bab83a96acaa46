// Gather and dot for one channel, with a point in each lane. Any type and any strides.
//
// The taps are first copied out with plain loads, a whole row of them at a time where they are
// adjacent. Gather instructions need a load for every tap, and many processors run them slowly.
#pragma once

#include "cpu/kernels/rows-inl.h"
#include "cpu/kernels/simd-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Rows that the next block will use. A block goes through its arrays in bursts, which hardware
// prefetchers cannot run ahead of, so the longest loop of this one fetches them meanwhile.
using Upcoming = std::array<std::uintptr_t, kMaxSpatialRank + 1>;

template <int kBytes>
HWY_INLINE const std::byte* element_at(const std::byte* row, std::int64_t offset) {
  return reinterpret_cast<const std::array<std::byte, kBytes>*>(row)[offset].data();
}

// Copies kRows rows of kCount adjacent elements for each lane. Rows and lanes land kCount * kLanes
// and kSpacing elements apart. Fully unrolled, since its overhead would otherwise match its work.
template <int kBytes, int kCount, int kSpacing, int kRows, class Real>
HWY_INLINE void fetch_rows(const std::byte* const* rows, const Offset<Real>* offsets,
                           std::byte* to) {
  constexpr int kRowBytes = kCount * kLanes<Real> * kBytes;
  if constexpr (kCount * kBytes == 8 && kSpacing == kCount && kLanes<double> >= 4) {
    // Four words are blended into one store, as stores are scarcer than loads.
    const hn::CappedTag<double, 4> tag;
    GRIDWARP_UNROLL
    for (int lane = 0; lane < kLanes<Real>; lane += 4) {
      const std::int64_t starts[] = {offsets[lane], offsets[lane + 1], offsets[lane + 2],
                                     offsets[lane + 3]};
      GRIDWARP_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto word = [&](int which) GRIDWARP_INLINE {
          double bits = 0;
          std::memcpy(&bits, element_at<kBytes>(rows[row], starts[which]), sizeof(bits));
          return hn::Set(tag, bits);
        };
        const auto words =
            ConcatUpperLower(tag, OddEven(word(3), word(2)), OddEven(word(1), word(0)));
        std::memcpy(to + row * kRowBytes + lane * 8, &words, sizeof(words));
      }
    }
  } else {
    GRIDWARP_UNROLL
    for (int lane = 0; lane < kLanes<Real>; ++lane) {
      const std::int64_t start = offsets[lane];
      GRIDWARP_UNROLL
      for (int row = 0; row < kRows; ++row) {
        std::memcpy(to + row * kRowBytes + lane * kSpacing * kBytes,
                    element_at<kBytes>(rows[row], start), std::size_t{kCount} * kBytes);
      }
    }
  }
}

// One vector whose taps must be copied one by one.
template <int kBytes, int kTaps, class Real>
HWY_NOINLINE void fetch_singly(const Taps<Real>& taps, int point, const std::byte* plane,
                               std::byte* to) {
  const bool stepped = taps.reach[point] == Reach::interior;
  const Offset<Real>* const offsets = taps.offset + point * taps.corners;
  for (int corner = 0, corners = taps.corners; corner < corners; ++corner) {
    const std::byte* const from = plane + (stepped ? taps.step[corner] * kBytes : 0);
    const int tap = corner & (kTaps - 1);
    fetch_rows<kBytes, 1, kTaps, 1, Real>(&from, offsets + (stepped ? 0 : corner * kLanes<Real>),
                                          to + ((corner - tap) * kLanes<Real> + tap) * kBytes);
  }
}

// Copies all taps of a block. Within each row of corners, the taps of a lane stay side by side.
template <int kBytes, int kTaps, int kCorners, class Real>
HWY_NOINLINE void fetch_bytes(const Taps<Real>& taps, const std::byte* plane, std::byte* fetched,
                              Upcoming upcoming) {
  constexpr int kRows = kCorners / kTaps;
  constexpr int kRowsAtOnce = std::min(kRows, 4);
  const std::byte* rows[kRows];
  GRIDWARP_UNROLL
  for (int row = 0; row < kRows; ++row) rows[row] = plane + taps.step[row * kTaps] * kBytes;
  const bool adjacent = taps.step[1] == 1;
  const std::uintptr_t ahead = rows_ahead(taps, plane, kBytes);

  for (int point = 0, points = taps.points; point < points; point += kLanes<Real>) {
    GRIDWARP_UNROLL
    for (const std::uintptr_t row : upcoming) prefetch(row + point * sizeof(Real));
    std::byte* const to = fetched + point * kCorners * kBytes;
    if (HWY_LIKELY(taps.reach[point] == Reach::interior && adjacent)) {
      prefetch(ahead + std::int64_t{taps.offset[point * kCorners]} * kBytes);
#pragma GCC unroll 1
      for (int row = 0; row < kRows; row += kRowsAtOnce) {
        fetch_rows<kBytes, kTaps, kTaps, kRowsAtOnce, Real>(
            rows + row, taps.offset + point * kCorners, to + row * kTaps * kLanes<Real> * kBytes);
      }
    } else if (taps.reach[point] != Reach::outside) {
      fetch_singly<kBytes, kTaps>(taps, point, plane, to);
    }
  }
}

// Leaves the taps of one channel in fetched.values.
template <int kTaps, int kCorners, class Real>
void fetch(const Taps<Real>& taps, const Slice& slice, int channel, const Upcoming& upcoming,
           Fetched<Real>& fetched) {
  const std::byte* const plane = slice.array.at(slice.item, slice.first_channel + channel);
  if (slice.array.dtype == kDTypeOf<Real>) {
    fetch_bytes<sizeof(Real), kTaps, kCorners>(
        taps, plane, reinterpret_cast<std::byte*>(fetched.values), upcoming);
    return;
  }
  visit_interpolable(slice.array.dtype, [&](auto type) {
    using T = decltype(type);
    if constexpr (sizeof(T) < sizeof(Real)) {
      const int vectors = (taps.points + kLanes<Real> - 1) / kLanes<Real>;
      fetch_bytes<sizeof(T), kTaps, kCorners>(taps, plane, fetched.raw, upcoming);
      move_line<Flow::to_rows>(reinterpret_cast<T*>(fetched.raw), 1, fetched.values,
                               vectors * kLanes<Real> * kCorners);
    }
  });
}

// Calls visit(slot, pixels) for each corner of the vector that starts at `point`.
template <int kTaps, int kCorners, bool kEdge, class Real, class Visit>
HWY_INLINE void for_each_fetched(const Taps<Real>& taps, const Real* fetched, int point,
                                 Vec<Real> fill, const Visit& visit) {
  using L = Simd<Real>;
#pragma GCC unroll 4
  for (int corner = 0; corner < kCorners; corner += kTaps) {
    const int row = point * kCorners + corner * kLanes<Real>;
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

template <int kTaps, int kCorners, class Real>
void gather_points(const Taps<Real>& taps, const Real* fetched, Real fill_value, Real* values) {
  using L = Simd<Real>;
  const auto fill = L::splat(fill_value);
  // Exact, where a weighted sum of the fill value would not be.
  const auto uncovered = taps.differentiated ? L::splat(0) : fill;
  for (int point = 0, points = taps.points; point < points; point += kLanes<Real>) {
    auto sum = L::splat(0);
    const auto add = [&](int slot, Vec<Real> pixels) GRIDWARP_INLINE {
      sum = hn::MulAdd(load(taps.weight + slot), pixels, sum);
    };
    if (taps.reach[point] == Reach::interior) {
      for_each_fetched<kTaps, kCorners, false>(taps, fetched, point, fill, add);
    } else {
      if (taps.reach[point] == Reach::edge) {
        for_each_fetched<kTaps, kCorners, true>(taps, fetched, point, fill, add);
      }
      sum = L::select(L::is_set(load(taps.covered + point)), sum, uncovered);
    }
    store(sum, values + point);
  }
}

template <int kTaps, int kCorners, class Real>
void dot_points(const Taps<Real>& taps, const Real* fetched, Real fill_value, const Real* values,
                Real* dots) {
  const auto fill = Simd<Real>::splat(fill_value);
  for (int point = 0, points = taps.points; point < points; point += kLanes<Real>) {
    const auto value = load(values + point);
    const auto add = [&](int slot, Vec<Real> pixels) GRIDWARP_INLINE {
      store(hn::MulAdd(value, pixels, load(dots + slot)), dots + slot);
    };
    if (taps.reach[point] == Reach::interior) {
      for_each_fetched<kTaps, kCorners, false>(taps, fetched, point, fill, add);
    } else if (taps.reach[point] == Reach::edge) {
      for_each_fetched<kTaps, kCorners, true>(taps, fetched, point, fill, add);
    }
  }
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
