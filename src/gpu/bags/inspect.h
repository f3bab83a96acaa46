// The first step of backward and of renorm: one look at each index and offset.
#pragma once

#include "gpu/bags/arrays.h"

namespace gridwarp::GRIDWARP_GPU {

// The positions of the indices, in the order of their rows. A key is packed as
// `row << position_bits | position`. An index with no row has row = `rows`, and so comes last.
struct SortedRows {
  [[nodiscard]] GRIDWARP_DEVICE std::int64_t row(std::int64_t at) const {
    return static_cast<std::int64_t>(keys[at] >> position_bits);
  }
  [[nodiscard]] GRIDWARP_DEVICE std::int64_t position(std::int64_t at) const {
    return static_cast<std::int64_t>(keys[at] & ((std::uint64_t{1} << position_bits) - 1));
  }
  [[nodiscard]] GRIDWARP_DEVICE bool starts_row(std::int64_t at) const {
    return at < length && row(at) < rows && (at == 0 || row(at - 1) != row(at));
  }

  std::uint64_t* keys = nullptr;
  int position_bits = 0;
  std::int64_t length = 0;
  std::int64_t rows = 0;
};

struct InspectionOutputs {
  std::int64_t* bag_of = nullptr;  // gets the bag of each index
  bool sizes = false;              // with that, make BagList::size_of() leave out padding
  SortedRows* sorted = nullptr;
};

// Records any bad index or offset in `fault`.
BagList inspect_indices(Queue& queue, const Pooling& pooling, const InspectionOutputs& wanted,
                        std::uint32_t* fault);

// The runs of sorted keys that have one row. Run k is [starts[k], starts[k + 1]).
struct RowRuns {
  const std::int64_t* starts;
  const std::int64_t* count;  // on the device
};

// Also lists the rows and their count, in those of the two that exist.
RowRuns find_runs(Queue& queue, const SortedRows& sorted, const List& rows, const List& count);

// Sorts distinct keys. Returns where they are then.
std::uint64_t* sort(Queue& queue, std::uint64_t* keys, std::int64_t count);

}  // namespace gridwarp::GRIDWARP_GPU
