// Which threads take which segment and columns, and whether long segments get a launch of their
// own.
//
// A team takes one segment, in one group of columns. Its lanes form a few readers, which read a row
// each at a time. A team of 32 lanes, for rows of 64 columns in packs of 4:
//
//   lane     0  1 ... 15 | 16 17 ... 31
//   column   0  4 ... 60 |  0  4 ... 60
//   terms    0, 2, 4 ... |  1, 3, 5 ...
#pragma once

#include <algorithm>

#include "core/pieces.h"
#include "gpu/bags/segments.h"
#include "gpu/divisor.h"
#include "gpu/warp.h"

namespace gridwarp::GRIDWARP_GPU {

inline constexpr int kSmallestTeam = 8;
inline constexpr std::int64_t kShortSegment = 8;  // in terms

struct TeamLane {
  std::int64_t number;  // of the segment or piece
  int column;
  int team;    // within the block
  int lane;    // within the team
  int reader;  // likewise
  bool is_in_first_group;
};

class Teams {
 public:
  // `length` is the usual number of terms in a segment. A short one cannot keep many readers busy.
  Teams(std::int64_t columns, int width, std::int64_t length) : width_(width) {
    constexpr std::int64_t kLeastTermsPerReader = 4;
    const std::int64_t packs = std::max<std::int64_t>(divide_up(columns, width), 1);
    // Two readers halve the turns that a long segment takes, and a row of 16 packs is long enough.
    const bool has_two_readers = width > 1 && length >= kShortSegment;
    const RowLanes row(packs, kLargestTeam / (has_two_readers ? 2 : 1));
    const auto readers = std::clamp<std::int64_t>(length / kLeastTermsPerReader, 1, kLargestTeam);
    reader_bits_ = row.bits;
    bits_ =
        RowLanes(std::max<std::int64_t>(row.count() * readers, kSmallestTeam), kLargestTeam).bits;
    groups_ = Divisor<int>(divide_up(packs, row.count()));
  }

  [[nodiscard]] GRIDWARP_PORTABLE int size() const { return 1 << bits_; }
  [[nodiscard]] GRIDWARP_PORTABLE int per_block() const { return kBlockThreads >> bits_; }
  [[nodiscard]] GRIDWARP_DEVICE int reader_size() const { return 1 << reader_bits_; }
  [[nodiscard]] GRIDWARP_DEVICE int readers() const { return size() >> reader_bits_; }

  [[nodiscard]] std::int64_t blocks_for(std::int64_t segments) const {
    return divide_up(segments, per_block()) * groups_.value();
  }

  // All teams of a block have the same columns.
  [[nodiscard]] GRIDWARP_DEVICE TeamLane lane_of(const Thread& thread) const {
    auto block = static_cast<int>(thread.block);
    const int group = groups_.split(block);
    const int team = thread.index >> bits_;
    const int lane = thread.index & (size() - 1);
    return {std::int64_t{block} * per_block() + team,
            ((group << reader_bits_) + (lane & (reader_size() - 1))) * width_,
            team,
            lane,
            lane >> reader_bits_,
            group == 0};
  }

 private:
  Divisor<int> groups_;
  int width_;
  int bits_;
  int reader_bits_;
};

// The host cannot see how long the segments are. So it spends a launch on pieces where that is
// cheap beside the rest of the work, or where long segments are likely.
inline Strategy choose(const Reduction& job, std::int64_t segments, const Queue& queue) {
  constexpr std::int64_t kLongSegment = 512;
  constexpr std::int64_t kFewSkewedTerms = 4096;
  constexpr std::int64_t kManyTerms = 1 << 19;
  constexpr std::int64_t kManyBytes = 1 << 27;
  const std::optional<Strategy> forced = queue.forced_strategy();
  if (forced == Strategy::whole || forced == Strategy::pieces) return *forced;
  const std::int64_t row_bytes =
      std::max<std::int64_t>(job.all_columns * job.operand.element_size, 1);
  const bool is_large = job.terms > std::min(kManyTerms, kManyBytes / row_bytes);
  const bool may_be_long =
      job.may_be_skewed ? job.terms > kFewSkewedTerms : job.terms / kLongSegment > segments;
  return is_large || may_be_long ? Strategy::pieces : Strategy::whole;
}

}  // namespace gridwarp::GRIDWARP_GPU
