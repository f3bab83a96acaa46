// Linear and cubic forward.
#pragma once

#include "cpu/sampling/reader.h"

namespace gridwarp::cpu {

template <class Real>
void gather(const Sampling& sampling, const Image& input, const PointArray& output,
            const Machine& machine) {
  const KernelsFor<Real>& kernels = machine.kernels.in<Real>();
  Reader<Real> reader(sampling, input, machine, /*whole_batch=*/false);
  reader.run([&](std::int64_t item, const PointSet& points, typename Reader<Real>::Worker& worker) {
    const Taps<Real>& taps =
        worker.geometry.locate_and_weigh(sampling, kernels, reader.window(), item, points);
    for_each_group(sampling.channels, [&](std::int64_t channel, int count) {
      const Slice target{output, item, channel, count};
      const Rows<Real> values = rows_for(target, points, kernels.rows.lanes, worker.values.rows());
      kernels.movers.gather(taps, reader.source(item, channel, count), worker.fetched, values);
      kernels.rows.write(target, points, values);
    });
  });
}

}  // namespace gridwarp::cpu
