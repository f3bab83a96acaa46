// Linear and cubic forward.
#pragma once

#include "cpu/sampling/reader.h"

namespace gridwarp::cpu {

template <class Real>
void gather(const Sampling& sampling, const Image& input, const PointArray& output,
            const Machine& machine) {
  const KernelsFor<Real>& kernels = machine.kernels.in<Real>();
  Reader<Real> reader(sampling, input, machine, /*whole_batch=*/false);
  const bool reads_boxes = reader.reads_boxes();
  reader.run([&](std::int64_t item, const PointSet& points, typename Reader<Real>::Worker& worker) {
    const auto for_each_source = [&](int group, const auto& move) {
      for_each_group(
          sampling.channels,
          [&](std::int64_t channel, int count) {
            const Slice target{output, item, channel, count};
            const Rows<Real> values =
                rows_for(target, points, kernels.rows.lanes, worker.values.rows());
            move(reader.source(item, channel, count), values);
            kernels.rows.write(target, points, values);
          },
          group);
    };
    if (reads_boxes) {
      const Cells<Real> cells =
          worker.geometry.find_cells(sampling, kernels, reader.window(), item, points);
      for_each_source(kBoxChannels, [&](const Source<Real>& source, Rows<Real> values) {
        kernels.movers.gather_boxes(cells, source, values);
      });
    } else {
      const Taps<Real>& taps =
          worker.geometry.locate_and_weigh(sampling, kernels, reader.window(), item, points);
      for_each_source(kGroupChannels, [&](const Source<Real>& source, Rows<Real> values) {
        kernels.movers.gather(taps, source, worker.fetched, values);
      });
    }
  });
}

// Whether both arrays hold whole pixels of a few channels side by side, as photos do.
inline bool is_picture(const Sampling& sampling, const Image& input, const PointArray& output) {
  const std::int64_t channels = sampling.channels;
  const bool is_interleaved =
      channels <= 4 &&
      (channels == 1 || (input.array.channel_stride == 1 && output.channel_stride == 1)) &&
      output.points.is_uniform() && output.points.inner_stride() == channels;
  if (!is_interleaved || !sampling.directions.empty() || sampling.points_run_on) return false;
  if (input.array.dtype == DType::uint8)
    return sampling.rank == 2 && sampling.mode == Mode::linear && input.stride[0] == channels &&
           has_boxes(sampling) && input.stride[1] >= kLoadBytes;
  // One float32 channel is planar too, and the general kernel is at its best there.
  return input.array.dtype == DType::float32 && channels > 1 && sampling.corners() >= 4 &&
         sampling.corners() <= 16;
}

inline void gather_picture(const Sampling& sampling, const Image& input, const PointArray& output,
                           const Machine& machine) {
  const auto channels = static_cast<int>(sampling.channels);
  std::int64_t last_offset = channels - 1;
  for (int axis = 0; axis < sampling.rank; ++axis)
    last_offset += std::max<std::int64_t>(input.stride[axis], 0) * (sampling.extent[axis] - 1);
  Reader<float> reader(sampling, input, machine, /*whole_batch=*/false, /*may_copy=*/false);
  reader.run([&](std::int64_t item, const PointSet& points, Reader<float>::Worker& worker) {
    const Picture picture{
        input.array.at(item, 0), last_offset, channels, reader.source(item, 0, channels).fill,
        output.at(item, 0) + points.runs[0].first * channels * output.element_size};
    const Kernels& kernels = machine.kernels;
    if (output.dtype == DType::uint8) {
      kernels.gather_bytes(
          worker.geometry.find_cells(sampling, kernels.float32, reader.window(), item, points),
          picture);
    } else {
      kernels.gather_pixels(worker.geometry.locate_and_weigh(sampling, kernels.float32,
                                                             reader.window(), item, points),
                            picture);
    }
  });
}

}  // namespace gridwarp::cpu
