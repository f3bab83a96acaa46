// Moves points between arrays of any type and strides, and rows.
#pragma once

#include "cpu/kernels/simd-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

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

// Whether move_vector() has instructions for it. Other conversions are left to the compiler.
template <Flow kFlow, class T, class Real>
consteval bool moves_vectors() {
  if (std::is_same_v<T, Real>) return true;
  if (!std::is_same_v<Real, float>) return false;
  if (std::is_integral_v<T>) return kFlow == Flow::to_array;
  return std::is_same_v<T, Float16> && kHasHalfInstructions;
}

// Rounds and saturates to the range of the integer type T, and leaves that in the low bits, beside
// those of kRoundingBias. NaN becomes 0: on each of our targets, Max then gives its second operand.
template <class T>
HWY_INLINE Vec<std::uint32_t> round_to(Vec<float> value) {
  using L = Simd<float>;
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::is_signed) value = hn::IfThenZeroElse(hn::IsNaN(value), value);
  value = hn::Min(hn::Max(value, L::splat(Limits::min())), L::splat(Limits::max()));
  return hn::BitCast(Full<std::uint32_t>(), value + L::splat(kRoundingBias<float>));
}

template <Flow kFlow, class T, class Real>
HWY_INLINE void move_vector(T* array, Real* row) {
  if constexpr (std::is_same_v<T, Real>) {
    kFlow == Flow::to_rows ? store(load(array), row) : store(load(row), array);
  } else if constexpr (std::is_integral_v<T>) {
    using Bits = std::make_unsigned_t<T>;
    const hn::Rebind<Bits, Full<Real>> tag;
    hn::StoreU(hn::TruncateTo(tag, round_to<T>(load(row))), tag, reinterpret_cast<Bits*>(array));
  } else if constexpr (kFlow == Flow::to_rows) {
    store(load_widened(Full<Real>(), array), row);
  } else {
    const hn::Rebind<hwy::float16_t, Full<Real>> tag;
    hn::StoreU(hn::DemoteTo(tag, load(row)), tag, reinterpret_cast<hwy::float16_t*>(array));
  }
}

// Calls visit(first) for vectors that cover count >= kWidth. The last overlaps the one before.
template <int kWidth, class Visit>
HWY_INLINE void cover(int count, const Visit& visit) {
  for (int first = 0; first < count; first += kWidth) visit(std::min(first, count - kWidth));
}

template <Flow kFlow, class T, class Real>
HWY_NOINLINE void move_line(T* HWY_RESTRICT array, std::int64_t step, Real* HWY_RESTRICT row,
                            int count) {
  if (step != 1) {
    for (int index = 0; index < count; ++index) move_one<kFlow>(array[index * step], row[index]);
  } else if constexpr (!moves_vectors<kFlow, T, Real>()) {
    for (int index = 0; index < count; ++index) move_one<kFlow>(array[index], row[index]);
  } else if (count >= kLanes<Real>) {
    cover<kLanes<Real>>(
        count, [&](int first) GRIDWARP_INLINE { move_vector<kFlow>(array + first, row + first); });
  } else {
    HWY_UNROLL(1)
    for (int index = 0; index < count; ++index) move_one<kFlow>(array[index], row[index]);
  }
}

// Between pixels of kStep elements and rows of the same type. Only reading may skip elements.
template <Flow kFlow, int kStep, int kWidth, class T>
void move_interleaved(T* array, Rows<T> rows, int channels, int count) {
  const hn::CappedTag<T, kWidth> tag;
  cover<kWidth>(count, [&](int point) GRIDWARP_INLINE {
    hn::Vec<decltype(tag)> vectors[kStep];
    prefetch_ahead(array + point * kStep, kWidth, kStep);
    if constexpr (kFlow == Flow::to_rows) load_interleaved(tag, array + point * kStep, vectors);
    GRIDWARP_UNROLL
    for (int channel = 0; channel < kStep; ++channel) {
      if constexpr (kFlow == Flow::to_array) {
        vectors[channel] = hn::LoadU(tag, rows[channel] + point);
      } else if (channel < channels) {
        hn::StoreU(vectors[channel], tag, rows[channel] + point);
      }
    }
    if constexpr (kFlow == Flow::to_array) store_interleaved(tag, vectors, array + point * kStep);
  });
}

#if HWY_TARGET != HWY_SCALAR
// For unsigned pixels of 4 elements, which fill one or two lanes, and so need no shuffle of bytes.
template <int kChannels, class T>
void write_packed(T* array, Rows<float> rows, int count) {
  constexpr int kPerLane = sizeof(float) / sizeof(T);
  cover<kLanes<float>>(count, [&](int point) GRIDWARP_INLINE {
    const Full<std::uint32_t> tag;
    const auto bias = hn::Set(tag, std::bit_cast<std::uint32_t>(kRoundingBias<float>));
    Vec<std::uint32_t> lanes[4 / kPerLane];
    set_to_zero(lanes);
    repeat<kChannels>([&](auto channel) GRIDWARP_INLINE {
      constexpr int kShift = channel % kPerLane * 8 * sizeof(T);
      auto value = round_to<T>(load(rows[channel] + point));
      if constexpr (kShift < 16) value = hn::Xor(value, bias);  // a longer shift drops it
      if constexpr (kShift > 0) value = hn::ShiftLeft<kShift>(value);
      lanes[channel / kPerLane] = hn::Or(lanes[channel / kPerLane], value);
    });
    store_interleaved(tag, lanes, reinterpret_cast<std::uint32_t*>(array + point * 4));
  });
}

// Packs pixels of 4 elements, and then drops each fourth, which leaves 12 bytes of each 16.
template <class T>
void write_packed_triples(T* array, Rows<float> rows, int count) {
  alignas(kCacheLine) T packed[4 * kLongBlockPoints];
  write_packed<3>(packed, rows, count);
  const hn::Full128<std::uint8_t> tag;
  static constexpr auto kKept = [] {
    std::array<std::uint8_t, 16> kept{};
    for (unsigned byte = 0; byte < 12; ++byte)
      kept[byte] = byte + byte / (3 * sizeof(T)) * sizeof(T);
    return kept;
  }();
  const auto kept = hn::LoadU(tag, kKept.data());
  std::int64_t point = 0;
#pragma GCC unroll 4
  for (; (count - point) * 3 >= kLeastLanes<T>; point += kLeastLanes<T> / 4) {
    const auto bytes = hn::LoadU(tag, reinterpret_cast<const std::uint8_t*>(packed + point * 4));
    hn::StoreU(hn::TableLookupBytes(bytes, kept), tag,
               reinterpret_cast<std::uint8_t*>(array + point * 3));
  }
  for (; point < count; ++point) std::memcpy(array + point * 3, packed + point * 4, 3 * sizeof(T));
}
#endif

// For pixels of up to 4 elements. Other types than Real go by way of rows of their own type.
template <Flow kFlow, class T, class Real>
void move_pixels(T* array, int step, Rows<Real> rows, int channels, int count) {
  const auto move = [&]<class Word>(Rows<Word> words) {
    visit_up_to<4>(step, [&](auto size) {
      if constexpr (size > 1) {
        constexpr int kWidth = std::min(kLanes<Real>, kLanes<Word>);
        move_interleaved<kFlow, size, kWidth>(reinterpret_cast<Word*>(array), words, channels,
                                              count);
      }
    });
  };
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kFlow == Flow::to_array && std::is_unsigned_v<T> && std::is_same_v<Real, float>) {
    if (step == 3) return write_packed_triples(array, rows, count);
    if (step == 4) return write_packed<4>(array, rows, count);
  }
#endif
  if constexpr (std::is_same_v<T, Real>) {
    move(rows);
  } else {
    using Word =
        std::conditional_t<std::is_floating_point_v<T>, T, hwy::UnsignedFromSize<sizeof(T)>>;
    RowBuffer<T, 4> own;
    const Rows<Word> words{reinterpret_cast<Word*>(own.data), kRowStride<T>};
    if (kFlow == Flow::to_rows) move(words);
    for (int channel = 0; channel < channels; ++channel)
      move_line<kFlow>(own.rows()[channel], 1, rows[channel], count);
    if (kFlow == Flow::to_array) move(words);
  }
}

template <Flow kFlow, int kWidth, class Real>
void move_transposed(Real* array, std::int64_t step, Rows<Real> rows, int count) {
  // Planes often share their cache sets, so lines prefetched a block ahead would evict each other.
  constexpr int kAheadBytes = 4 * kCacheLine;
  const hn::CappedTag<Real, kWidth> tag;
  cover<kWidth>(count, [&](int point) GRIDWARP_INLINE {
    const Rows<Real> by_point{array + point * step, step};
    const Rows<Real> by_channel = rows.from_column(point);
    const Rows<Real> from = kFlow == Flow::to_rows ? by_point : by_channel;
    const Rows<Real> to = kFlow == Flow::to_rows ? by_channel : by_point;
    hn::Vec<decltype(tag)> vectors[kWidth];
    GRIDWARP_UNROLL
    for (int index = 0; index < kWidth; ++index) vectors[index] = hn::LoadU(tag, from[index]);
    if (point * sizeof(Real) % kCacheLine == 0) {
      GRIDWARP_UNROLL
      for (int index = 0; index < kWidth; ++index)
        prefetch(reinterpret_cast<std::uintptr_t>(by_channel[index]) + kAheadBytes);
    }
    transpose(tag, vectors);
    GRIDWARP_UNROLL
    for (int index = 0; index < kWidth; ++index) hn::StoreU(vectors[index], tag, to[index]);
  });
}

// For at least one vector of points whose channels are adjacent. Returns whether it had a way.
template <Flow kFlow, class T, class Real>
bool move_channels_last(T* array, std::int64_t step, Rows<Real> rows, int channels, int count) {
  const bool has_gaps = step > channels;
  if (step >= std::max(channels, 2) && step <= 4 &&
      (!has_gaps || (kFlow == Flow::to_rows && count > kLanes<Real>))) {
    const int last = count - 1;  // the gap after this one may be beyond the array
    move_pixels<kFlow>(array, static_cast<int>(step), rows, channels, has_gaps ? last : count);
    for (int channel = 0; channel < channels && has_gaps; ++channel)
      move_one<kFlow>(array[last * step + channel], rows[channel][last]);
    return true;
  }
  if constexpr (std::is_same_v<T, Real> && kLanes<Real> >= kLeastLanes<Real>) {
    if (channels < kLeastLanes<Real>) return false;
    const auto move = [&](auto width, int channel) {
      move_transposed<kFlow, width>(array + channel, step, rows.from_row(channel), count);
    };
    if (for_each_channel_vector<Real>(0, channels, move) < channels)
      move(Constant<kLeastLanes<Real>>(), channels - kLeastLanes<Real>);
    return true;
  }
  return false;
}

template <Flow kFlow, class T, class Real>
HWY_NOINLINE void move_piece(T* array, std::int64_t step, std::int64_t channel_stride,
                             Rows<Real> rows, int channels, int count) {
  if (step != 1 && count >= kLanes<Real> && (channels == 1 || std::abs(channel_stride) == 1)) {
    const bool is_reversed = channel_stride == -1;  // as coordinates in array order are
    if (move_channels_last<kFlow>(is_reversed ? array - (channels - 1) : array, step,
                                  is_reversed ? rows.reversed(channels) : rows, channels, count))
      return;
  }
  for (int channel = 0; channel < channels; ++channel)
    move_line<kFlow>(array + channel * channel_stride, step, rows[channel], count);
}

template <Flow kFlow, class T, class Real>
HWY_NOINLINE void move_point(T* array, std::int64_t channel_stride, Rows<Real> rows, int channels) {
  for (int channel = 0; channel < channels; ++channel)
    move_one<kFlow>(array[channel * channel_stride], *rows[channel]);
}

template <Flow kFlow, class T, class Real>
void move_typed(const Slice& slice, const PointSet& points, Rows<Real> rows) {
  T* const array = reinterpret_cast<T*>(slice.data());
  const std::int64_t step = slice.array.points.inner_stride();
  const std::int64_t channel_stride = slice.array.channel_stride;
  const int channels = slice.channels;
  for_each_piece(slice.array.points, points, [=](std::int64_t at, int index, int count) {
    if constexpr (std::is_same_v<T, Real>) {
      // Runs are often short, and then a call for each row would cost more than its copy.
      if (step == 1) {
        for (int channel = 0; channel < channels; ++channel) {
          Real* const line = array + at + channel * channel_stride;
          Real* const row = rows[channel] + index;
          if (count < kLanes<Real>) {
            hn::SafeCopyN(count, Full<Real>(), kFlow == Flow::to_rows ? line : row,
                          kFlow == Flow::to_rows ? row : line);
          } else {
            cover<kLanes<Real>>(count, [&](int first) GRIDWARP_INLINE {
              move_vector<kFlow>(line + first, row + first);
            });
          }
        }
        return;
      }
      if (count <= kLanes<Real> && std::abs(channel_stride) != 1) {
        for (int channel = 0; channel < channels; ++channel) {
          for (int next = 0; next < count; ++next)
            move_one<kFlow>(array[at + channel * channel_stride + next * step],
                            rows[channel][index + next]);
        }
        return;
      }
    }
    if (count > 1) {
      move_piece<kFlow>(array + at, step, channel_stride, rows.from_column(index), channels, count);
      return;
    }
    move_point<kFlow>(array + at, channel_stride, rows.from_column(index), channels);
  });
}

template <Flow kFlow, class Real>
void move_rows(const Slice& slice, const PointSet& points, Rows<Real> rows) {
  visit_number<Real>(slice.array.dtype,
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

template <Flow kFlow, class Real>
void move_by_point(const Slice& slice, const PointSet& points, Rows<Real> by_point) {
  const PointArray& array = slice.array;
  const int channels = slice.channels;
  const std::int64_t step = array.points.inner_stride();
  const bool is_dense = step == channels && by_point.stride == channels;
  if ((array.channel_stride == 1 || channels == 1) && (is_dense || channels > kMaxPixelStep)) {
    return visit_number<Real>(array.dtype, [&]<class T>(T) {
      for_each_piece(array.points, points, [&](std::int64_t at, int index, int count) {
        T* const start = reinterpret_cast<T*>(slice.data()) + at;
        if (is_dense) return move_line<kFlow>(start, 1, by_point[index], count * channels);
        for (int point = 0; point < count; ++point)
          move_line<kFlow>(start + point * step, 1, by_point[index + point], channels);
      });
    });
  }
  // Others go by way of rows by channel, which are a planar array's own memory.
  assert(points.count <= kBlockPoints);
  RowBuffer<Real, kGroupChannels, kBlockPoints> buffer;
  for (int first = 0; first < channels; first += kGroupChannels) {
    const Slice group{array, slice.item, slice.first_channel + first,
                      std::min(kGroupChannels, channels - first)};
    if constexpr (kFlow == Flow::to_rows) {
      move_piece<Flow::to_array>(by_point.data + first, by_point.stride, 1,
                                 read_rows(group, points, buffer.rows()), group.channels,
                                 points.count);
    } else {
      const Rows<Real> rows = rows_for(group, points, 1, buffer.rows());
      move_piece<Flow::to_rows>(by_point.data + first, by_point.stride, 1, rows, group.channels,
                                points.count);
      if (rows.data == buffer.data) move_rows<Flow::to_array>(group, points, rows);
    }
  }
}

template <class Real>
void write_by_point(const Slice& slice, const PointSet& points, Rows<Real> rows) {
  if (rows_by_point<Real>(slice, points, kLanes<Real>, {}).data == rows.data) return;
  move_by_point<Flow::to_array>(slice, points, rows);
}

template <class Real>
void stream_zeros(Real* start, std::int64_t count) {
  constexpr int kLine = kCacheLine / sizeof(Real);
  Real* const end = start + count;
  while (start != end && reinterpret_cast<std::uintptr_t>(start) % kCacheLine != 0) *start++ = 0;
  for (; end - start >= kLine; start += kLine) {
    for (int lane = 0; lane < kLine; lane += kLanes<Real>)
      hn::Stream(Simd<Real>::splat(0), Full<Real>(), start + lane);
  }
  std::fill(start, end, 0);
  hwy::FlushStream();
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
