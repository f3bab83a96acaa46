// The transpose of gather: adds weighted values into an image. See tiling.h for the scheme.
#pragma once

#include <cstdint>

#include "cpu/machine.h"
#include "cpu/sampling/bins.h"
#include "cpu/sampling/block_geometry.h"
#include "cpu/scratch.h"

namespace gridwarp::cpu {

// The constructor allocates, and run() writes.
template <class Real>
class Scatter {
 public:
  Scatter(const Sampling& sampling, const PointArray& values, const Image& target,
          const Machine& machine);

  void run();

 private:
  struct Worker {
    BlockGeometry<Real> geometry;
    RowBuffer<double, kMaxGroupChannels> rows;
    RowBuffer<Real, kMaxGroupChannels> values;
    Run runs[kBlockPoints];
  };

  // One tile of one group of channels of one item of the target, or of a stack of items.
  struct Part {
    std::int64_t item;
    std::int64_t items;
    std::int64_t first_channel;
    int channels;
    std::int64_t tile;
    Window window;
  };

  [[nodiscard]] Part part_at(std::int64_t index) const;
  void sum_tile(const Part& part, Worker& worker, double* sums) const;
  void sum_chunk(const Part& part, std::int64_t chunk, Worker& worker, double* sums) const;
  void add_block(const Part& part, std::int64_t item, const PointSet& points, Worker& worker,
                 double* sums) const;
  void write(const Part& part, Worker& worker, double* sums) const;

  const Sampling& sampling_;
  const PointArray& values_;
  const PointArray& target_;
  const Machine& machine_;
  Tiling tiling_;
  std::int64_t sources_;  // how many items of the batch add into one item of the target
  std::int64_t parts_;
  std::int64_t parts_per_task_;
  Bins bins_;
  Scratch<Worker> workers_;
  Scratch<double> sums_;  // a buffer for each worker, or for each chunk if there are chunks
};

}  // namespace gridwarp::cpu
