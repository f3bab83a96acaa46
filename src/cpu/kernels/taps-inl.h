// What several kernels read from Taps.
#pragma once

#include "core/geometry.h"
#include "cpu/kernels/simd-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Calls visit(its first point) for each vector of a block. It is for short bodies, beside which the
// loop's own counting would show.
template <class Real, class Visit>
HWY_INLINE void for_each_vector(int points, const Visit& visit) {
#pragma GCC unroll 2
  for (std::int64_t point = 0; point < points; point += kLanes<Real>)
    visit(static_cast<int>(point));
}

// Whether all of many vectors are finite, at two instructions for each.
template <class Real>
class FiniteCheck {
 public:
  HWY_INLINE FiniteCheck() : seen_(Simd<Real>::splat(0)) {}

  // The difference has no bit set, unless it is NaN.
  HWY_INLINE void take(Vec<Real> value) { seen_ = hn::Or(seen_, hn::Sub(value, value)); }
  [[nodiscard]] HWY_INLINE bool passes() const { return Simd<Real>::none(hn::IsNaN(seen_)); }

 private:
  Vec<Real> seen_;
};

template <class Real>
HWY_INLINE Region region_of(const Taps<Real>& taps, std::int64_t point) {
  return taps.regions[static_cast<std::size_t>(point) / kLanes<Real>];
}

// The offset of each point's own item, from that of the block's first.
template <class Real>
HWY_INLINE Vec<Offset<Real>> item_offsets(const Taps<Real>& taps, std::int64_t item_stride,
                                          int point) {
  return taps.has_later_items
             ? load(taps.later_items + point) * Simd<Real>::splat_offset(item_stride)
             : Simd<Real>::splat_offset(0);
}

// Appends the points of a vector whose bits are set, and returns the new end of the list. Highway's
// Compress would copy a table of 1 KB for each vector.
template <class Real>
HWY_INLINE std::int16_t* append_points(std::int16_t* next, int point, std::uint64_t mask) {
  // For each mask of 4 bits, its lanes in 16 bits each, from the low end.
  static constexpr auto kLanesOf = [] {
    std::array<std::uint64_t, 16> table{};
    for (unsigned bits = 0; bits < table.size(); ++bits) {
      for (int lane = 3; lane >= 0; --lane) {
        if ((bits >> lane & 1) != 0) table[bits] = table[bits] << 16 | lane;
      }
    }
    return table;
  }();
  constexpr std::uint64_t kInEach = 0x0001'0001'0001'0001;
  GRIDWARP_UNROLL
  for (int lane = 0; lane < kLanes<Real>; lane += 4) {
    const std::uint64_t bits = mask >> lane & 15;
    const std::uint64_t four = kLanesOf[bits] + point * kInEach + lane * kInEach;
    std::memcpy(next, &four, sizeof(four));
    next += hwy::PopCount(bits);
  }
  return next;
}

// Ends a list at `next`, but for the lanes that fill the last vector beyond the point `end`.
HWY_INLINE void end_list(PointList& list, const std::int16_t* next, int end) {
  while (next != list.points && next[-1] >= end) --next;
  list.count = static_cast<int>(next - list.points);
}

// Lists the points in [first, end) whose bits are set in bits_at(the first point of a vector).
template <class Real, class BitsAt>
HWY_INLINE void list_points(int first, int end, PointList& list, const BitsAt& bits_at) {
  std::int16_t* next = list.points;
  for (int point = first; point < end; point += kLanes<Real>) {
    if (const std::uint64_t mask = bits_at(point)) next = append_points<Real>(next, point, mask);
  }
  end_list(list, next, end);
}

// Lists the points that have a corner inside, or else those that have none.
template <bool kIsCovered, class Real>
HWY_NOINLINE void list_by_cover(const Taps<Real>& taps, PointList& list) {
  using L = Simd<Real>;
  constexpr std::uint64_t kAll = (1U << kLanes<Real>)-1;
  list_points<Real>(0, taps.points, list, [&](int point) GRIDWARP_INLINE {
    const std::uint64_t covered = region_of(taps, point) == Region::interior
                                      ? kAll
                                      : L::bits(L::is_set(load(taps.covered + point)));
    return kIsCovered ? covered : covered ^ kAll;
  });
}

// d fraction / d coordinate
template <class Real>
HWY_INLINE Vec<Real> gain_of(const Block<Real>& block, int axis, int point) {
  const auto scale = Simd<Real>::splat(static_cast<Real>(block.sampling.scale[axis]));
  return region_of(block.taps, point) == Region::edge ? load(block.taps.gain[axis] + point) * scale
                                                      : scale;
}

// Turns slopes by the fractions into those by the coordinates.
template <class Real>
void scale_slopes(const Block<Real>& block, Rows<Real> slopes) {
  using L = Simd<Real>;
  // One NaN for all, since its bits could otherwise tell in which order the points were taken.
  const auto nan = L::splat(std::numeric_limits<Real>::quiet_NaN());
  for (int axis = 0; axis < block.sampling.rank; ++axis) {
    Real* const row = slopes[axis];
    // A coordinate with no effect gets exactly 0, whatever the data holds.
    if (block.sampling.scale[axis] == 0) std::fill_n(row, block.taps.points, 0);
    for (const int point : block.taps.edges) {
      const auto gain = load(block.taps.gain[axis] + point);
      store(hn::IfThenZeroElse(gain == L::splat(0), gain * load(row + point)), row + point);
    }
    const auto scale = L::splat(static_cast<Real>(block.sampling.scale[axis]));
    for_each_vector<Real>(block.taps.points, [&](int point) GRIDWARP_INLINE {
      const auto slope = hn::MulAdd(scale, load(row + point), L::splat(0));
      store(hn::IfThenElse(hn::IsNaN(slope), nan, slope), row + point);
    });
  }
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
