// How the cases reach each strategy of the CPU.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "conformance/cases.h"
#include "gridwarp/grid_sample.h"

namespace gridwarp::conformance {

// What decides which strategies can serve a call. The rules are those of docs/architecture.md,
// stated apart from the code that chooses.
struct CpuFacts {
  [[nodiscard]] std::vector<CpuStrategy> strategies() const;

  ConstView input;
  Dims output_shape;
  Mode mode;
  DType summed;
  bool is_warp;
  int directions;
  bool has_backward;
  bool changes_type = false;
};

// The usual targets and, if they are the CPU's and the call is small, one for each legal strategy.
// `seed` picks their instruction set, and those of them that also run on several threads.
class StrategyTargets {
 public:
  StrategyTargets(std::span<const Target> usual, const CpuFacts& facts, std::uint64_t seed);

  [[nodiscard]] std::span<const Target> all() const { return targets_; }

  // `failures`, and one more for each target whose strategy is not the one that ran.
  [[nodiscard]] Failures checked(Failures failures) const;

 private:
  std::vector<Target> targets_;
  std::deque<StrategyProbe> probes_;
  Mode mode_;
};

}  // namespace gridwarp::conformance
