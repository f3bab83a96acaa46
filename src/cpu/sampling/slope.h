// The gradient of the coordinates.
#pragma once

#include <algorithm>

#include "cpu/sampling/reader.h"

namespace gridwarp::cpu {

// The constructor allocates, and run() writes.
template <class Real>
class Slope {
 public:
  Slope(const Sampling& sampling, const PointArray& grad_output, const Image& input,
        const PointArray& gradient, const Machine& machine)
      : sampling_(sampling),
        grad_output_(grad_output),
        gradient_(gradient),
        kernels_(machine.kernels.in<Real>()),
        items_per_block_(sampling.batch / gradient.batch),
        reader_(sampling, input, machine, /*whole_batch=*/items_per_block_ > 1) {}

  void run() {
    reader_.run([this](std::int64_t item, const PointSet& points, Worker& worker) {
      reader_.reads_boxes() ? run_boxes(item, points, worker) : run_taps(item, points, worker);
    });
  }

 private:
  using Worker = typename Reader<Real>::Worker;

  // Calls move(source, values) for each group of channels of each item that adds to the gradient.
  template <class Move>
  void for_each_source(std::int64_t item, const PointSet& points, int group, Worker& worker,
                       const Move& move) const {
    for (std::int64_t summed = item; summed < item + items_per_block_; ++summed) {
      for_each_group(
          sampling_.channels,
          [&](std::int64_t channel, int count) {
            move(reader_.source(summed, channel, count),
                 kernels_.rows.read({grad_output_, summed, channel, count}, points,
                                    worker.values.rows()));
          },
          group);
    }
  }

  void run_boxes(std::int64_t item, const PointSet& points, Worker& worker) const {
    const Cells<Real> cells =
        worker.geometry.find_cells(sampling_, kernels_, reader_.window(), item, points);
    const Rows<Real> sums{worker.dots, kBlockPoints};
    std::fill_n(sums.data, sampling_.rank * kBlockPoints, 0);
    for_each_source(item, points, kBoxChannels, worker,
                    [&](const Source<Real>& source, Rows<Real> values) {
                      kernels_.movers.slope_of_boxes(cells, source, values, sums);
                    });
    kernels_.rows.write({gradient_, item, 0, sampling_.rank}, points, sums);
  }

  void run_taps(std::int64_t item, const PointSet& points, Worker& worker) const {
    const RowKernels<Real>& rows = kernels_.rows;
    const Taps<Real>& taps =
        worker.geometry.locate(sampling_, kernels_, reader_.window(), item, points);
    const int padded_points = (points.count + rows.lanes - 1) & -rows.lanes;
    std::fill_n(worker.dots, padded_points * taps.corners, 0);
    for_each_source(item, points, kGroupChannels, worker,
                    [&](const Source<Real>& source, Rows<Real> values) {
                      kernels_.movers.dot(taps, source, worker.fetched, values, worker.dots);
                    });
    const Slice target{gradient_, item, 0, sampling_.rank};
    const Rows<Real> result = rows_for(target, points, rows.lanes, worker.values.rows());
    kernels_.geometry.slope(sampling_,
                            worker.geometry.read_directions(sampling_, kernels_, item, points),
                            taps, worker.dots, result);
    rows.write(target, points, result);
  }

  const Sampling& sampling_;
  const PointArray& grad_output_;
  const PointArray& gradient_;
  const KernelsFor<Real>& kernels_;
  std::int64_t items_per_block_;  // broadcast coordinates get the sum over the batch
  Reader<Real> reader_;
};

}  // namespace gridwarp::cpu
