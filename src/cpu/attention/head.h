// Moves one head of one item between the arrays and rows, which is how the kernels take it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/kernels.h"
#include "cpu/sampling/blocks.h"

namespace gridwarp::cpu {

template <class Real>
struct SampleBuffer {
  [[nodiscard]] SampleRows<Real> rows() { return {locations.rows(), weights.rows()}; }

  RowBuffer<Real, kGroupChannels, kBlockPoints> locations;
  RowBuffer<Real, kGroupChannels, kBlockPoints> weights;
};

// The channels of a head, rounded up to whole vectors.
template <class Real>
std::int64_t width_of(const Attention& attention, const KernelsFor<Real>& kernels) {
  return divide_up(attention.channels, kernels.rows.lanes) * kernels.rows.lanes;
}

// Whether the kernels can take the array's own memory.
template <class Real>
bool has_rows(const FeatureArray& array, const Attention& attention,
              const KernelsFor<Real>& kernels) {
  return array.dtype == kDTypeOf<Real> && array.channel_stride == 1 &&
         attention.channels == width_of(attention, kernels);
}

// Whether it pays to read pixels from a dense copy. In the value, the rows of one head are a power
// of two apart as a rule, and so use only a small part of each cache.
inline bool is_reread(const Attention& attention, std::int64_t terms, std::int64_t pixels) {
  constexpr std::int64_t kLeastTermsPerPixel = 4;
  return attention.value.row_stride != attention.channels && terms / kLeastTermsPerPixel >= pixels;
}

template <class Real>
class Head {
 public:
  // `index` counts the heads through the batch.
  Head(const Attention& attention, const KernelsFor<Real>& kernels, std::int64_t index)
      : attention_(attention),
        kernels_(kernels.rows),
        item_(index / attention.heads),
        head_(index % attention.heads) {}

  [[nodiscard]] std::byte* at(const HeadArray& array, std::int64_t row) const {
    return array.data + array.offset_of(item_, row, head_) * size_of(array.dtype);
  }

  // For an array that has_rows().
  [[nodiscard]] Rows<Real> own_rows(const FeatureArray& array, std::int64_t first) const {
    return {reinterpret_cast<Real*>(at(array, first)), array.row_stride};
  }

  // Pads each row with zeros.
  void copy_in(const FeatureArray& array, std::int64_t first, std::int64_t count,
               Rows<Real> to) const {
    for_each_piece(array, first, count, to, [&](const Slice& slice, Run run, Rows<Real> piece) {
      const Rows<Real> rows = kernels_.read(slice, only(run), piece);
      for (int row = 0; row < slice.channels && rows.data != piece.data; ++row)
        std::copy_n(rows[row], run.count, piece[row]);
    });
  }

  void copy_out(Rows<Real> from, const FeatureArray& array, std::int64_t first,
                std::int64_t count) const {
    for_each_piece(array, first, count, from, [&](const Slice& slice, Run run, Rows<Real> piece) {
      kernels_.write(slice, only(run), piece);
    });
  }

  // The most samples that the next two take at once.
  [[nodiscard]] int most_samples() const {
    return std::min(kGroupChannels / attention_.rank, kMostTerms / attention_.corners());
  }

  [[nodiscard]] Samples<Real> read(std::size_t level, Run samples, Run queries,
                                   SampleBuffer<Real>& buffer) const {
    const auto read_all = [&](const SampleArray& array, int axes, Rows<Real> to) {
      for_each_sample(array, axes, level, samples, [&](const Slice& slice, int first) {
        const Rows<Real> rows = kernels_.read(slice, only(queries), to.from_row(first));
        for (int row = 0; row < slice.channels && rows.data != to[first]; ++row)
          std::copy_n(rows[row], queries.count, to[first + row]);
      });
      return to;
    };
    return {{read_all(attention_.locations, attention_.rank, buffer.locations.rows()),
             read_all(attention_.weights, 1, buffer.weights.rows())},
            attention_.levels[level],
            attention_.rank,
            samples.count};
  }

  void write(Rows<Real> from, const SampleArray& array, int axes, std::size_t level, Run samples,
             Run queries) const {
    for_each_sample(array, axes, level, samples, [&](const Slice& slice, int first) {
      kernels_.write(slice, only(queries), from.from_row(first));
    });
  }

 private:
  // The row kernels see a row of features as one channel, whose points are the head's channels.
  template <class Visit>
  void for_each_piece(const FeatureArray& array, std::int64_t first, std::int64_t count,
                      Rows<Real> rows, const Visit& visit) const {
    PointArray matrix{at(array, first), array.dtype, size_of(array.dtype), 1, 0, array.row_stride};
    matrix.points.append(attention_.channels, array.channel_stride);
    for_each_slice(matrix, 0, 0, count, kGroupChannels, [&](const Slice& group) {
      for_each_block(0, attention_.channels, kBlockPoints, [&](Run run) {
        visit(group, run, rows.from_row(group.first_channel).from_column(run.first));
      });
    });
  }

  // They see queries as points. Calls visit(slice, its first row) for the samples together if their
  // numbers are evenly spaced, and else for each.
  template <class Visit>
  void for_each_sample(const SampleArray& array, int axes, std::size_t level, Run samples,
                       const Visit& visit) const {
    const int size = size_of(array.dtype);
    const std::int64_t stride = axes == 1 ? array.sample_stride : array.axis_stride;
    const int together = array.sample_stride == axes * stride ? samples.count : 1;
    PointArray columns{nullptr, array.dtype, size, 1, 0, stride};
    columns.points.append(attention_.queries, array.row_stride);
    for (int sample = 0; sample < samples.count; sample += together) {
      columns.data = at(array, 0) +
                     array.step_to(static_cast<std::int64_t>(level), samples.first + sample) * size;
      visit(Slice{columns, 0, 0, together * axes}, sample * axes);
    }
  }

  const Attention& attention_;
  const RowKernels<Real>& kernels_;
  std::int64_t item_;
  std::int64_t head_;
};

}  // namespace gridwarp::cpu
