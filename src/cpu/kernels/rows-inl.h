// Moves points between arrays of any type and strides, and rows.
#pragma once

#include "cpu/kernels/simd-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Highway's own conversions mistake infinities where they have no instruction to use.
constexpr bool kHasHalfInstructions = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

// Reading and writing share their loops; this says which way the numbers go.
enum class Flow : std::uint8_t { to_rows, to_array };

template <Flow kFlow, class T, class Real>
HWY_INLINE void move_one(T& element, Real& value) {
  if constexpr (kFlow == Flow::to_rows) {
    value = widen<Real>(element);
  } else {
    element = narrow<T>(value);
  }
}

template <Flow kFlow, class T, class Real>
HWY_NOINLINE void move_line(T* HWY_RESTRICT array, std::int64_t step, Real* HWY_RESTRICT row,
                            int count) {
  if (step == 1) {
    int index = 0;
    if constexpr (kHasHalfInstructions && std::is_same_v<T, Float16> &&
                  std::is_same_v<Real, float>) {
      const hn::Rebind<hwy::float16_t, Full<Real>> halves;
      for (; index + kLanes<Real> <= count; index += kLanes<Real>) {
        auto* const elements = reinterpret_cast<hwy::float16_t*>(array + index);
        if constexpr (kFlow == Flow::to_rows) {
          store(hn::PromoteTo(Full<Real>(), hn::LoadU(halves, elements)), row + index);
        } else {
          hn::StoreU(hn::DemoteTo(halves, load(row + index)), halves, elements);
        }
      }
    }
    for (; index < count; ++index) move_one<kFlow>(array[index], row[index]);
  } else {
    for (int index = 0; index < count; ++index) move_one<kFlow>(array[index * step], row[index]);
  }
}

// The next two need count >= kLanes. Their last vector overlaps the one before.
template <Flow kFlow, int kChannels, class Real>
void move_interleaved(Real* array, Rows<Real> rows, int count) {
  for (int next = 0; next < count; next += kLanes<Real>) {
    const int point = std::min(next, count - kLanes<Real>);
    Vec<Real> vectors[kChannels];
    if constexpr (kFlow == Flow::to_rows) {
      load_interleaved(array + point * kChannels, vectors);
      GRIDWARP_UNROLL
      for (int channel = 0; channel < kChannels; ++channel) {
        store(vectors[channel], rows[channel] + point);
      }
    } else {
      GRIDWARP_UNROLL
      for (int channel = 0; channel < kChannels; ++channel) {
        vectors[channel] = load(rows[channel] + point);
      }
      store_interleaved(vectors, array + point * kChannels);
    }
  }
}

template <Flow kFlow, int kWidth, class Real>
void move_transposed(Real* array, std::int64_t step, Rows<Real> rows, int count) {
  const hn::CappedTag<Real, kWidth> tag;
  for (int next = 0; next < count; next += kWidth) {
    const int point = std::min(next, count - kWidth);
    const Rows<Real> by_point{array + point * step, step};
    const Rows<Real> by_channel{rows.data + point, rows.stride};
    const Rows<Real> from = kFlow == Flow::to_rows ? by_point : by_channel;
    const Rows<Real> to = kFlow == Flow::to_rows ? by_channel : by_point;
    hn::Vec<decltype(tag)> vectors[kWidth];
    GRIDWARP_UNROLL
    for (int index = 0; index < kWidth; ++index) vectors[index] = hn::LoadU(tag, from[index]);
    if (kFlow == Flow::to_array && point * sizeof(Real) % kCacheLine == 0) {
      GRIDWARP_UNROLL
      for (int index = 0; index < kWidth; ++index) prefetch_next_block(from[index], count);
    }
    transpose(tag, vectors);
    GRIDWARP_UNROLL
    for (int index = 0; index < kWidth; ++index) hn::StoreU(vectors[index], tag, to[index]);
  }
}

// For channels that are adjacent in memory. Returns how many it has moved.
template <Flow kFlow, class Real>
int move_channels_last(Real* array, std::int64_t step, Rows<Real> rows, int channels, int count) {
  if (step == channels && channels >= 2 && channels <= 4) {
    if (channels == 2) move_interleaved<kFlow, 2>(array, rows, count);
    if (channels == 3) move_interleaved<kFlow, 3>(array, rows, count);
    if (channels == 4) move_interleaved<kFlow, 4>(array, rows, count);
    return channels;
  }
  return for_each_channel_vector<Real>(0, channels, [&](auto width, int channel) {
    move_transposed<kFlow, width>(array + channel, step, {rows[channel], rows.stride}, count);
  });
}

template <Flow kFlow, class T, class Real>
HWY_NOINLINE void move_piece(T* array, std::int64_t step, const Slice& slice, Rows<Real> rows,
                             int count) {
  const std::int64_t channel_stride = slice.array.channel_stride;
  int channel = 0;
  if constexpr (std::is_same_v<T, Real>) {
    if (channel_stride == 1 && count >= kLanes<Real>) {
      channel = move_channels_last<kFlow>(array, step, rows, slice.channels, count);
    }
    // As coordinates in array order are.
    if (const int last = slice.channels - 1;
        channel_stride == -1 && step == last + 1 && last > 0 && last < 4 && count >= kLanes<Real>) {
      channel = move_channels_last<kFlow>(array - last, step, Rows<Real>{rows[last], -rows.stride},
                                          slice.channels, count);
    }
  }
  for (; channel < slice.channels; ++channel) {
    move_line<kFlow>(array + channel * channel_stride, step, rows[channel], count);
  }
}

template <Flow kFlow, class T, class Real>
void move_typed(const Slice& slice, const PointSet& points, Rows<Real> rows) {
  T* const array = reinterpret_cast<T*>(slice.data());
  const std::int64_t step = slice.array.points.inner_stride();
  const std::int64_t channel_stride = slice.array.channel_stride;
  const int channels = slice.channels;
  for_each_piece(slice.array.points, points, [=, &slice](std::int64_t at, int index, int count) {
    if (count > 1) {
      move_piece<kFlow>(array + at, step, slice, Rows<Real>{rows.data + index, rows.stride}, count);
      return;
    }
    for (int channel = 0; channel < channels; ++channel) {
      move_one<kFlow>(array[at + channel * channel_stride], rows[channel][index]);
    }
  });
}

template <Flow kFlow, class Real>
void move_rows(const Slice& slice, const PointSet& points, Rows<Real> rows) {
  visit_interpolable(slice.array.dtype,
                     [&](auto type) { move_typed<kFlow, decltype(type)>(slice, points, rows); });
}

template <class Real>
Rows<Real> read_rows(const Slice& slice, const PointSet& points, Rows<Real> buffer) {
  const Rows<Real> rows = rows_for(slice, points, kLanes<Real>, buffer);
  if (rows.data != buffer.data) return rows;
  const int last_vector = (points.count - 1) / kLanes<Real> * kLanes<Real>;
  for (int channel = 0; channel < slice.channels; ++channel) {
    store(Simd<Real>::splat(0), buffer[channel] + last_vector);
  }
  move_rows<Flow::to_rows>(slice, points, buffer);
  return buffer;
}

template <class Real>
void write_rows(const Slice& slice, const PointSet& points, Rows<Real> rows) {
  if (rows_for<Real>(slice, points, kLanes<Real>, {}).data == rows.data) return;
  move_rows<Flow::to_array>(slice, points, rows);
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
