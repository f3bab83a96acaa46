// Copies between arrays of any types and strides.
#pragma once

#include "cpu/machine.h"
#include "cpu/sampling/blocks.h"

namespace gridwarp::cpu {

// The values go by way of Real.
template <class Real>
void copy_points(const PointArray& from, const PointArray& to, std::int64_t channels,
                 std::int64_t points, const Machine& machine) {
  const RowKernels<Real>& kernels = machine.kernels.in<Real>().rows;
  const bool is_by_point = to.channel_stride == 1 && channels > 1;
  Blocks(to.batch, points, channels,
         is_by_point ? block_points_for(channels, sizeof(Real)) : kBlockPoints)
      .run(machine.threads, [&](std::int64_t item, const Run& run, int /*worker*/) {
        const PointSet set = only(run);
        for_each_slice(
            to, item, 0, channels, is_by_point ? kSlabChannels : kGroupChannels,
            [&](const Slice& target) {
              const Slice source{from, item, target.first_channel, target.channels};
              if (is_by_point) {
                ByPointBuffer<Real> buffer;
                const Rows<Real> rows =
                    rows_by_point(target, set, kernels.lanes, buffer.rows(target.channels));
                kernels.read_by_point(source, set, rows);
                kernels.write_by_point(target, set, rows);
              } else {
                RowBuffer<Real, kGroupChannels> buffer;
                kernels.write(
                    target, set,
                    kernels.read(source, set, rows_for(target, set, kernels.lanes, buffer.rows())));
              }
            });
      });
}

}  // namespace gridwarp::cpu
