#include "gpu/bags/inspect.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

struct InspectIndices {
  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    const std::int64_t at = thread.overall();
    if (at < bags.offset_count) bags.check_offset(at);
    if (at >= bags.length) return;
    const bool is_in_a_bag = bags.count > 0 && at < bags.start_of(bags.count);
    const std::int64_t row = is_in_a_bag ? bags.checked_row_of(at) : kNone;
    if (bag_of != nullptr) {
      bag_of[at] = bags.bag_of(at);
      if (is_in_a_bag && row == kNone && bags.paddings != nullptr)
        atomicAdd(&bags.paddings[bag_of[at]], 1ULL);
    }
    if (sorted.keys != nullptr) {
      sorted.keys[at] =
          static_cast<std::uint64_t>(row == kNone ? bags.rows : row) << sorted.position_bits | at;
    }
  }

  BagList bags;
  std::int64_t* bag_of;
  SortedRows sorted;
};

}  // namespace

BagList inspect_indices(Queue& queue, const Pooling& pooling, const InspectionOutputs& wanted,
                        std::uint32_t* fault) {
  BagList bags(pooling, fault);
  if (wanted.sizes && pooling.padding != kNoPadding)
    bags.paddings = queue.take_zeroed<unsigned long long>(bags.count);
  SortedRows sorted{nullptr,
                    static_cast<int>(std::bit_width(static_cast<std::uint64_t>(bags.length))),
                    bags.length, bags.rows};
  if (wanted.sorted != nullptr) sorted.keys = queue.take<std::uint64_t>(bags.length);
  queue.launch_over(InspectIndices{bags, wanted.bag_of, sorted},
                    std::max(bags.length, bags.offset_count));
  if (wanted.sorted != nullptr) {
    sorted.keys = sort(queue, sorted.keys, bags.length);
    *wanted.sorted = sorted;
  }
  return bags;
}

}  // namespace gridwarp::GRIDWARP_GPU
