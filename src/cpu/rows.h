// Kernels work on a block of points at a time. Its values are held *by channel*, with a row for
// each channel and so a point in each lane, or *by point*, the other way round.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

#include "core/element.h"
#include "core/point_array.h"
#include "cpu/scratch.h"

namespace gridwarp::cpu {

// A block costs about as much to set up as 60 points of a picture do. So the box reader, which does
// the least for a point, takes long ones. Only the buffers that it uses need hold so many points.
inline constexpr int kBlockPoints = 512;
inline constexpr int kLongBlockPoints = 1024;

// The most channels that are held at one time: by channel, and by point.
inline constexpr int kGroupChannels = 16;
inline constexpr int kSlabChannels = 64;

// The room for values by point. Blocks of many channels are shortened to fit it.
inline constexpr int kByPointBytes = 64 << 10;

// Channels that are summed are padded to a multiple of this, since a few idle lanes cost less than
// a further, narrower vector.
inline constexpr int kChannelMultiple = 4;

constexpr int padded_channels(int channels) {
  return channels <= 2 ? channels : (channels + kChannelMultiple - 1) & -kChannelMultiple;
}

constexpr int block_points_for(std::int64_t channels, int element_size) {
  const auto slab = static_cast<int>(std::clamp<std::int64_t>(channels, 1, kSlabChannels));
  const unsigned points = kByPointBytes / (padded_channels(slab) * element_size);
  return std::min(kBlockPoints, static_cast<int>(std::bit_floor(points)));
}

struct Run {
  std::int64_t first;
  int count;
};

// Up to kLongBlockPoints points of one item of the batch.
struct PointSet {
  std::span<const Run> runs;
  int count;
};

inline PointSet only(const Run& run) { return {{&run, 1}, run.count}; }

// A group or a slab of channels, of one item of an array.
struct Slice {
  const PointArray& array;
  std::int64_t item;
  std::int64_t first_channel;
  int channels;

  [[nodiscard]] std::byte* data() const { return array.at(item, first_channel); }
};

// In either form, there is room for more points, up to a whole vector of them.
template <class Real>
struct Rows {
  Real* data;
  std::int64_t stride;

  Real* operator[](std::int64_t row) const { return data + row * stride; }
  [[nodiscard]] Rows from_row(std::int64_t row) const { return {(*this)[row], stride}; }
  [[nodiscard]] Rows from_column(std::int64_t column) const { return {data + column, stride}; }
  [[nodiscard]] Rows reversed(int rows) const { return {(*this)[rows - 1], -stride}; }
};

// The extra line takes a vector that runs over, and keeps rows out of each other's cache sets.
template <class T, int kPoints = kLongBlockPoints>
inline constexpr int kRowStride = kPoints + kCacheLine / sizeof(T);

template <class T, int kPoints = kLongBlockPoints>
using Row = T[kRowStride<T, kPoints>];

template <class Real, int kRows, int kPoints = kLongBlockPoints>
struct RowBuffer {
  alignas(kCacheLine) Real data[kRows * kRowStride<Real, kPoints>];

  Rows<Real> rows() { return {data, kRowStride<Real, kPoints>}; }
};

template <class Real>
struct ByPointBuffer {
  alignas(kCacheLine) Real data[kByPointBytes / sizeof(Real)];

  Rows<Real> rows(int channels) { return {data, channels}; }
};

// A block goes through its arrays in bursts, which hardware prefetchers cannot run ahead of. So a
// loop that is at `count` adjacent points, of `step` elements each, prefetches some later ones.
template <class T>
[[gnu::always_inline]] inline void prefetch_ahead(const T* at, int count = 1, int step = 1) {
  constexpr std::int64_t kPointsAhead = 512;
  const std::int64_t bytes = step * sizeof(T);
  prefetch_lines(reinterpret_cast<std::uintptr_t>(at) + kPointsAhead * bytes, count * bytes);
}

// The slice's own memory if that already has the form of rows, or else `buffer`. The points of a
// row must be `step` apart.
template <class Real>
Rows<Real> rows_for(const Slice& slice, const PointSet& points, int lanes, Rows<Real> buffer,
                    std::int64_t step = 1) {
  const PointArray& array = slice.array;
  if (array.dtype != kDTypeOf<Real> || points.runs.size() != 1 ||
      (points.count & (lanes - 1)) != 0 || !array.points.is_uniform() ||
      array.points.inner_stride() != step) {
    return buffer;
  }
  return {reinterpret_cast<Real*>(slice.data()) + points.runs[0].first * step,
          array.channel_stride};
}

// The same by point.
template <class Real>
Rows<Real> rows_by_point(const Slice& slice, const PointSet& points, int lanes, Rows<Real> buffer) {
  if (slice.array.channel_stride != 1) return buffer;
  const std::int64_t step = slice.array.points.inner_stride();
  Real* const own = rows_for<Real>(slice, points, lanes, {}, step).data;
  return own != nullptr ? Rows<Real>{own, step} : buffer;
}

// Splits a set into pieces whose points lie axes.inner_stride() apart, and calls
// visit(offset in the array, index in the set, count) for each.
template <class Visit>
[[gnu::always_inline]] inline void for_each_piece(const FlatAxes& axes, const PointSet& points,
                                                  const Visit& visit) {
  const bool uniform = axes.is_uniform();
  const std::int64_t step = axes.inner_stride();
  int index = 0;
  for (Run rest : points.runs) {
    while (rest.count > 0) {
      int count = rest.count;
      if (!uniform) {
        const std::int64_t line = axes.inner_size();
        count = static_cast<int>(std::min<std::int64_t>(count, line - rest.first % line));
      }
      visit(uniform ? rest.first * step : axes.offset_of(rest.first), index, count);
      rest = {rest.first + count, rest.count - count};
      index += count;
    }
  }
}

}  // namespace gridwarp::cpu
