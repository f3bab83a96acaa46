// One pass over the points of a call, forward or backward. Each block of points is located once,
// and then serves all channels and both gradients.
#pragma once

#include <optional>
#include <vector>

#include "cpu/sampling/order.h"
#include "cpu/sampling/reader.h"
#include "cpu/sampling/sorted_copy.h"
#include "cpu/sampling/tile_sums.h"

namespace gridwarp::cpu {

// The constructor allocates and run() writes, so running out of memory leaves nothing half done.
template <class Real>
class Pass {
 public:
  Pass(const Call& call, const Machine& machine);
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;

  void run();

 private:
  // Which part of the gradient a block adds to, and whether it also gives the slopes of its points.
  struct Duty {
    TileSums<Real>* sums;
    std::int64_t first_channel;
    std::int64_t end_channel;
    bool has_slopes;
  };

  [[nodiscard]] Blocks blocks_of(const Call& wave) const;
  [[nodiscard]] std::int64_t parts_of(const Call& wave) const;
  [[nodiscard]] std::int64_t parts_per_task() const;

  void run_batches(const Call& wave);
  void read_blocks(const Call& wave);
  void sum_parts(const Call& wave, bool is_first_batch);
  void sum_part(const Call& wave, std::int64_t index, std::int64_t chunk, bool is_first_batch,
                TileSums<Real>& sums, Worker<Real>& worker) const;
  [[nodiscard]] bool add_tile(const Call& wave, std::int64_t tile, Duty duty,
                              Worker<Real>& worker) const;
  [[nodiscard]] bool run_backward(const Call& wave, std::int64_t item, const PointSet& points,
                                  Duty duty, Worker<Real>& worker) const;
  void add_slopes(const Block<Real>& block, const Slice& slice, Rows<Real> values, bool is_first,
                  Worker<Real>& worker) const;
  [[nodiscard]] Rows<Real> read_by_point(const Slice& slice, const PointSet& points,
                                         Worker<Real>& worker) const;

  Call call_;
  const Machine& machine_;
  const KernelsFor<Real>& kernels_;
  Schedule schedule_;
  InputReader<Real> reader_;
  std::optional<PointOrder> order_;
  std::optional<SortedCopy<Real>> sorted_;
  Scratch<Worker<Real>> workers_;
  std::vector<TileSums<Real>> sums_;  // for each worker, or for each chunk if there are chunks
};

}  // namespace gridwarp::cpu
