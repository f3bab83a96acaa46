// Runs a PoolJob on all threads, in tasks of about equal work.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/bags/segments.h"
#include "cpu/machine.h"
#include "cpu/scratch.h"

namespace gridwarp::cpu {

// The constructor allocates, and run() writes.
template <class Real>
class Pool {
 public:
  Pool(const PoolJob<Real>& job, const Machine& machine);

  void run();

 private:
  struct Piece {
    std::int64_t segment;
    std::int64_t first_term;
  };

  void run_short_segments(std::int64_t task) const;
  void run_piece(std::int64_t index) const;
  void merge(std::int64_t first_piece) const;

  PoolJob<Real> job_;
  const Machine& machine_;
  std::int64_t task_terms_;
  std::vector<Piece> pieces_;
  std::vector<std::int64_t> first_pieces_;  // of each long segment
  Scratch<Real> partial_;                   // a row for each piece
  Scratch<std::int64_t> partial_winners_;
};

// How many terms make a task of some microseconds.
inline std::int64_t terms_per_task(std::int64_t columns) {
  return divide_up(128 << 10, std::max<std::int64_t>(columns, 32));
}

}  // namespace gridwarp::cpu
