// Copies between arrays of any types and strides.
#pragma once

#include "cpu/machine.h"
#include "cpu/sampling/blocks.h"

namespace gridwarp::cpu {

template <class Real>
void copy_by_point(const RowKernels<Real>& kernels, const Slice& from, const Slice& to,
                   const PointSet& points) {
  ByPointBuffer<Real> buffer;
  const Rows<Real> rows = rows_by_point(to, points, kernels.lanes, buffer.rows(to.channels));
  kernels.read_by_point(from, points, rows);
  kernels.write_by_point(to, points, rows);
}

template <class Real>
void copy_by_channel(const RowKernels<Real>& kernels, const Slice& from, const Slice& to,
                     const PointSet& points) {
  RowBuffer<Real, kGroupChannels, kBlockPoints> buffer;
  const Rows<Real> rows = rows_for(to, points, kernels.lanes, buffer.rows());
  kernels.write(to, points, kernels.read(from, points, rows));
}

// The values go by way of Real.
template <class Real>
void copy_points(const PointArray& from, const PointArray& to, std::int64_t channels,
                 std::int64_t points, const Machine& machine) {
  const bool is_by_point = to.channel_stride == 1 && channels > 1;
  const auto copy = is_by_point ? copy_by_point<Real> : copy_by_channel<Real>;
  Blocks(to.batch, points, channels,
         is_by_point ? block_points_for(channels, sizeof(Real)) : kBlockPoints)
      .run(machine.threads, [&](std::int64_t item, const Run& run, int /*worker*/) {
        for_each_slice(to, item, 0, channels, is_by_point ? kSlabChannels : kGroupChannels,
                       [&](const Slice& target) {
                         copy(machine.kernels.in<Real>().rows,
                              {from, item, target.first_channel, target.channels}, target,
                              only(run));
                       });
      });
}

}  // namespace gridwarp::cpu
