// The reducer of bags/reduce.h that finds the first of the greatest values.
//
// A bag starts from its first row, even where that is NaN, and moves on only to a greater value. So
// the reducer finds the greatest number and the first row apart, in any order, and then compares.
#pragma once

#include <limits>

#include "gpu/bags/segments.h"

namespace gridwarp::GRIDWARP_GPU {

template <class T, int kWidth>
class Maximum {
 public:
  using Real = RealFor<T>;
  using Options = List;                   // gets the row that wins each column, if it exists
  static constexpr bool kIsLarge = true;  // in registers

  struct Partial {
    std::int64_t size;
    std::int64_t first;  // these are positions of terms
    std::int64_t winner[kWidth];
    Real greatest[kWidth];
  };

  GRIDWARP_DEVICE Maximum() : found_{0, kNowhere, {}, {}} {
    GRIDWARP_UNROLL
    for (int k = 0; k < kWidth; ++k) found_.winner[k] = kNowhere, found_.greatest[k] = kLeast;
  }

  // The batch must come after all that has been added.
  template <int kCount>
  GRIDWARP_DEVICE void add(const Batch<T, kWidth, kCount>& batch) {
    const unsigned present = batch.present;
    if (present == 0) return;
    if (found_.size == 0) found_.first = batch.first + (__ffs(present) - 1) * batch.step;
    found_.size += __popc(present);
    GRIDWARP_UNROLL
    for (int k = 0; k < kWidth; ++k) {
      int winner = -1;
      GRIDWARP_UNROLL
      for (int which = 0; which < kCount; ++which) {
        const Real value = to_real<Real>(batch.rows[which].at[k]);
        if ((present & (1U << which)) != 0 && value > found_.greatest[k])
          found_.greatest[k] = value, winner = which;
      }
      if (winner >= 0) found_.winner[k] = batch.first + winner * batch.step;
    }
  }

  GRIDWARP_DEVICE void merge(const Partial& other) {
    found_.size += other.size;
    found_.first = lesser(found_.first, other.first);
    GRIDWARP_UNROLL
    for (int k = 0; k < kWidth; ++k) {
      if (other.greatest[k] > found_.greatest[k] ||
          (other.greatest[k] == found_.greatest[k] && other.winner[k] < found_.winner[k])) {
        found_.greatest[k] = other.greatest[k];
        found_.winner[k] = other.winner[k];
      }
    }
  }

  [[nodiscard]] GRIDWARP_DEVICE Partial partial() const { return found_; }

  template <class Segments>
  [[nodiscard]] GRIDWARP_DEVICE Pack<T, kWidth> finish(const List& winners, const Reduction& job,
                                                       const Segments& segments,
                                                       const Segment& segment,
                                                       std::int64_t column) const {
    const auto row_at = [&](std::int64_t at) GRIDWARP_INLINE_LAMBDA {
      return at >= segment.first && at < segment.end ? segments.bags.row_of(at) : kNone;
    };
    const std::int64_t first_row = row_at(found_.first);
    Pack<T, kWidth> result{};
    if (first_row != kNone)
      result = read_only_pack<kWidth>(element_of<T>(job.operand, first_row, column));
    GRIDWARP_UNROLL
    for (int k = 0; k < kWidth; ++k) {
      const bool moves_on = found_.greatest[k] > to_real<Real>(result.at[k]);
      if (moves_on) result.at[k] = from_real<T>(found_.greatest[k]);
      if (!winners.exists()) continue;
      winners.set_integer(
          job.flat_index(segment.owner, column + k),
          greater<std::int64_t>(moves_on ? row_at(found_.winner[k]) : first_row, 0));
    }
    return result;
  }

 private:
  static constexpr std::int64_t kNowhere = std::numeric_limits<std::int64_t>::max();
  static constexpr Real kLeast = -std::numeric_limits<Real>::infinity();

  Partial found_;
};

}  // namespace gridwarp::GRIDWARP_GPU
