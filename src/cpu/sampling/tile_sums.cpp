#include "cpu/sampling/tile_sums.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstring>
#include <functional>
#include <utility>

#include "cpu/sampling/blocks.h"

namespace gridwarp::cpu {
namespace {

constexpr std::int64_t kLine = kCacheLine / sizeof(float);

// The corners of a point would otherwise share cache sets, and alias in the store buffer.
std::int64_t padded(std::int64_t stride) {
  return stride % (16 * kLine) == 0 ? stride + kLine : stride;
}

}  // namespace

template <class Real>
TileSums<Real>::TileSums(const Sampling& sampling, const Schedule& schedule, const Kernels& kernels)
    : sampling_(sampling),
      kernels_(kernels),
      width_(schedule.width()),
      least_streamed_(schedule.least_streamed) {
  const PerAxis<std::int64_t> size = schedule.tiling.greatest_size(sampling);
  PerAxis<std::int64_t>& stride = layout_.stride;
  for (int axis = 0; axis < kMaxSpatialRank; ++axis)
    stride[axis] = axis == 0 ? width_ : padded(stride[axis - 1] * size[axis - 1]);
  layout_.item_stride = stride[2] * size[2];
  size_ = layout_.item_stride * schedule.stack;
  // The direct accumulator touches the buffer only for a tile that is done again.
  const Pages pages = schedule.accumulator == Accumulator::direct ? Pages::small : Pages::huge;
  buffer_ = Scratch<double>(size_, pages);
  most_counts_ =
      std::bit_ceil(static_cast<std::size_t>(size[0] * size[1] * size[2] * schedule.stack));
  counts_ = Scratch<std::uint8_t>(static_cast<std::int64_t>(most_counts_));
}

template <class Real>
void TileSums<Real>::start(const Part& part, Accumulator accumulator, std::int64_t most_points) {
  part_ = part;
  accumulator_ = accumulator;
  const bool is_direct = accumulator == Accumulator::direct;
  window_ = is_direct ? whole_image(sampling_, *part.target) : layout_;
  window_.origin = part.tile.origin;
  window_.size = part.tile.size;
  const bool is_float64 = accumulator == Accumulator::float64 || std::is_same_v<Real, double>;
  if (is_direct) {
    clear_target();
  } else {
    std::memset(buffer_.data(), 0, size_ * (is_float64 ? sizeof(double) : sizeof(float)));
  }
  // Pixels that share a count can only overstate it.
  const auto points = static_cast<std::size_t>(most_points * part.items);
  used_counts_ = is_float64 || most_points <= kMostTermsInFloat32
                     ? 0
                     : std::min(most_counts_, std::bit_ceil(points));
  std::fill_n(counts_.data(), used_counts_, 0);
}

template <class Real>
bool TileSums<Real>::has_precision_for(const Block<Real>& block) {
  static_assert(std::has_single_bit(unsigned{kMostTermsInFloat32}));  // so the bitwise or can tell
  return used_counts_ == 0 ||
         kernels_.in<Real>().geometry.count_points(block, window_, {counts_.data(), used_counts_}) <
             kMostTermsInFloat32;
}

template <class Real>
void TileSums<Real>::add(const Block<Real>& block, Rows<Real> values) {
  const CornerKernels<Real>& movers = kernels_.in<Real>().corners;
  const auto add_to = [&]<class Sum>(const Scatter<Real, Sum>& scatter, void* sums, int count,
                                     std::int64_t channel_stride) {
    (adds_by_point() ? scatter.by_point : scatter.by_channel)(
        block, {window_, static_cast<Sum*>(sums), count, channel_stride}, values);
  };
  const int channels = adds_by_point() ? padded_channels(part_.channels) : part_.channels;
  if (accumulator_ == Accumulator::float64)
    return add_to(movers.scatter_to_float64, buffer_.data(), channels, 1);
  if (accumulator_ == Accumulator::float32)
    return add_to(movers.scatter, buffer_.data(), channels, 1);
  const PointArray& array = part_.target->array;
  auto* origin = reinterpret_cast<Real*>(array.at(part_.item, part_.first_channel));
  for (int axis = 0; axis < sampling_.rank; ++axis)
    origin += window_.origin[axis] * window_.stride[axis];
  add_to(movers.scatter, origin, part_.channels, array.channel_stride);
}

template <class Real>
void TileSums<Real>::merge(const TileSums& chunk) {
  assert(accumulator_ == Accumulator::float64 && chunk.accumulator_ == Accumulator::float64);
  double* const total = buffer_.data();
  std::transform(total, total + size_, chunk.buffer_.data(), total, std::plus());
}

template <class Real>
template <class Visit>
void TileSums<Real>::for_each_line(std::int64_t most_pixels, const Visit& visit) const {
  const PerAxis<std::int64_t>& extent = sampling_.extent;
  const PerAxis<std::int64_t>& origin = window_.origin;
  const PerAxis<std::int64_t>& stride = window_.stride;
  // Rows that follow each other in both the window and the image are one line.
  PerAxis<std::int64_t> size = window_.size;
  std::int64_t image_stride = 1;
  for (int axis = 1; axis < sampling_.rank; ++axis) {
    image_stride *= extent[axis - 1];
    if (size[0] != image_stride || stride[axis] != image_stride * stride[0]) break;
    size[0] *= std::exchange(size[axis], 1);
  }
  for (std::int64_t item = 0; item < part_.items; ++item) {
    for (std::int64_t z = 0; z < size[2]; ++z) {
      for (std::int64_t y = 0; y < size[1]; ++y) {
        const std::int64_t offset = item * window_.item_stride + z * stride[2] + y * stride[1];
        const std::int64_t start =
            ((origin[2] + z) * extent[1] + origin[1] + y) * extent[0] + origin[0];
        for_each_block(0, size[0], static_cast<int>(most_pixels), [&](const Run& run) {
          visit(part_.item + item, offset + run.first * stride[0],
                Run{start + run.first, run.count});
        });
      }
    }
  }
}

template <class Real>
void TileSums<Real>::clear_target() const {
  constexpr std::int64_t kMostPixels = 1 << 30;
  const PointArray& array = part_.target->array;
  const std::int64_t step = array.points.inner_stride();
  // Whole pixels at a time, if they are dense.
  const std::int64_t together = array.channel_stride == 1 && step == part_.channels ? step : 1;
  for (std::int64_t channel = 0; channel < part_.channels; channel += together) {
    for_each_line(kMostPixels, [&](std::int64_t item, std::int64_t /*offset*/, const Run& run) {
      for_each_piece(array.points, only(run), [&](std::int64_t at, int /*first*/, int count) {
        Real* const start =
            reinterpret_cast<Real*>(array.at(item, part_.first_channel + channel)) + at;
        if (step == together && count * together >= least_streamed_)
          return kernels_.in<Real>().rows.stream_zeros(start, count * together);
        if (step == together)
          return static_cast<void>(std::fill_n(start, count * together, Real{0}));
        for (int pixel = 0; pixel < count; ++pixel) start[pixel * step] = 0;
      });
    });
  }
}

template <class Real>
template <class Sum>
void TileSums<Real>::write(bool adds) const {
  const RowKernels<Sum>& kernels = kernels_.in<Sum>().rows;
  const int channels = part_.channels;
  for_each_line(block_points_for(channels, sizeof(Sum)),
                [&](std::int64_t item, std::int64_t offset, const Run& run) {
                  const Slice target{part_.target->array, item, part_.first_channel, channels};
                  const Rows<Sum> sums{reinterpret_cast<Sum*>(buffer_.data()) + offset, width_};
                  if (adds) {
                    ByPointBuffer<Sum> buffer;
                    const Rows<Sum> earlier = buffer.rows(channels);
                    kernels.read_by_point(target, only(run), earlier);
                    for (int pixel = 0; pixel < run.count; ++pixel)
                      std::transform(sums[pixel], sums[pixel] + channels, earlier[pixel],
                                     sums[pixel], std::plus());
                  }
                  kernels.write_by_point(target, only(run), sums);
                });
}

template <class Real>
void TileSums<Real>::finish(bool adds) const {
  if (accumulator_ == Accumulator::float64) write<double>(adds);
  if (accumulator_ == Accumulator::float32) write<float>(adds);
}

template class TileSums<float>;
template class TileSums<double>;

}  // namespace gridwarp::cpu
