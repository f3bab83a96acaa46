// The side of a call that reads the input: its values in forward, and its slopes in backward.
#pragma once

#include <cstdint>
#include <optional>

#include "cpu/machine.h"
#include "cpu/sampling/locator.h"
#include "cpu/sampling/schedule.h"
#include "cpu/scratch.h"

namespace gridwarp::cpu {

template <class Real>
class InputReader {
 public:
  InputReader(const Call& call, const Schedule& schedule, const Machine& machine);

  // Comes before any block of a wave. It makes the staged copy, if there is to be one.
  void open(const Call& wave);

  // What a block must be located with, for those below.
  [[nodiscard]] std::optional<BoxRequest<Real>> request(Worker<Real>& worker) const {
    if (!schedule_.reads_boxes()) return std::nullopt;
    return BoxRequest<Real>{layout_, !is_forward_, has_scatter_, worker.boxes};
  }

  // Writes all channels of the output.
  void gather(const Call& wave, const Block<Real>& block, std::int64_t item, const Run& run,
              Worker<Real>& worker) const;

  // Sets the slopes that one slice of the upstream gradient gives, by the fractions. `values` are
  // those of the slice, by point if the schedule says so.
  void find_slopes(const Block<Real>& block, const Slice& slice, Rows<Real> values,
                   const Boxes<Real>& boxes, Rows<Real> slopes) const;

 private:
  [[nodiscard]] Planes<Real> planes_for(const Slice& slice) const;

  const Machine& machine_;
  const KernelsFor<Real>& kernels_;
  const Schedule& schedule_;
  bool is_forward_;
  bool has_scatter_;
  bool has_channel_fill_;
  Scratch<Real> fill_;
  Scratch<std::byte> fill_pixel_;  // for nearest, in the input's type
  Scratch<Real> staged_;
  const std::byte* end_;  // of the whole input, or of its copy
  Image image_;           // the wave's input, or its copy
  BoxLayout layout_;
};

// Nearest and label move bits, and so take every type. `end` is that of the whole input.
template <class Real>
void copy_nearest(const Call& call, const Boxes<Real>& boxes, const std::byte* fill_pixel,
                  const std::byte* end, std::int64_t item, const Run& run);

template <class Real>
void vote_for_labels(const Call& call, const Block<Real>& block, const KernelsFor<Real>& kernels,
                     std::int64_t item, const Run& run);

}  // namespace gridwarp::cpu
