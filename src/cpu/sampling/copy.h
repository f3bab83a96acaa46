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
  Blocks(to.batch, points, channels)
      .run(machine.threads, [&](std::int64_t item, const Run& run, int /*worker*/) {
        RowBuffer<Real, kGroupChannels> buffer;
        for_each_group(channels, [&](std::int64_t channel, int count) {
          const Slice target{to, item, channel, count};
          const Rows<Real> room = rows_for(target, only(run), kernels.lanes, buffer.rows());
          kernels.write(target, only(run),
                        kernels.read({from, item, channel, count}, only(run), room));
        });
      });
}

}  // namespace gridwarp::cpu
