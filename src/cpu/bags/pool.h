// Runs PoolJobs on all threads, in tasks of about equal work. A task may span several jobs.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/bags/segments.h"
#include "cpu/machine.h"
#include "cpu/scratch.h"

namespace gridwarp::cpu {

// Work is counted in columns of terms. This much takes some microseconds.
inline constexpr std::int64_t kTaskWork = 128 << 10;

// A narrow row still costs a cache line and a turn of the loop.
inline std::int64_t work_per_term(std::int64_t columns) {
  return std::max<std::int64_t>(columns, 32);
}

inline std::int64_t terms_per_task(std::int64_t columns) {
  return divide_up(kTaskWork, work_per_term(columns));
}

// The constructor allocates, and run() writes.
template <class Real>
class Pool {
 public:
  Pool(std::vector<PoolJob<Real>> jobs, const Machine& machine);

  void run();

 private:
  using Job = PoolJob<Real>;

  struct Piece {
    const Job* job;
    std::int64_t segment;
    std::int64_t first_term;
    std::int64_t partial;  // where its row starts in partial_
  };

  void cut_long_segments();
  void run_task(std::int64_t task, int worker) const;
  void run_short_segments(const Job& job, std::int64_t first, std::int64_t end, int worker) const;
  void run_piece(const Piece& piece) const;
  void merge(const Piece& first_piece, int worker) const;

  // The job's segments from `first` on, with their results in a dense matrix.
  static Job redirected(const Job& job, std::int64_t first, Real* results);
  [[nodiscard]] Real* gradients_of(int worker) const { return &gradients_[worker * room_]; }

  std::vector<Job> jobs_;
  const Machine& machine_;
  const BagKernels<Real>& kernels_;
  std::vector<std::int64_t> work_ends_;  // the work of all jobs up to and including each
  std::vector<Piece> pieces_;
  std::vector<std::int64_t> first_pieces_;  // of each long segment
  Scratch<Real> partial_;                   // a row for each piece
  Scratch<std::int64_t> partial_winners_;
  Scratch<Real> gradients_;  // rows that wait for their update: `room_` numbers for each worker
  std::int64_t room_ = 0;
};

}  // namespace gridwarp::cpu
