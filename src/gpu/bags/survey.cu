#include "gpu/bags/survey.h"

#include "core/fault.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

struct Survey {
  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    const std::int64_t at = thread.overall();
    if (at < bags.offset_count) check_offset(at);
    if (at >= bags.length) return;
    std::int64_t row = kNone;
    if (bags.count > 0 && at < bags.start_of(bags.count)) {
      const std::int64_t index = bags.indices.integer(at);
      if (index < 0 || index >= bags.rows) report(FaultKind::index, at);
      row = bags.row_of(at);
      if (row == kNone && bags.paddings != nullptr)
        atomicAdd(&bags.paddings[bags.bag_of(at)], 1ULL);
    }
    if (offset2bag.exists()) offset2bag.set_integer(at, bags.bag_of(at));
    if (sorted.keys != nullptr) {
      sorted.keys[at] =
          static_cast<std::uint64_t>(row == kNone ? bags.rows : row) << sorted.position_bits | at;
    }
  }

  GRIDWARP_DEVICE void check_offset(std::int64_t at) const {
    const std::int64_t offset = bags.offsets.integer(at);
    const bool is_in_order = at == 0 ? offset == 0 : offset >= bags.offsets.integer(at - 1);
    if (!is_in_order || offset > bags.length) report(FaultKind::offset, at);
  }

  // A plain store, which also reaches pinned host memory. Of several faults, any one is kept.
  GRIDWARP_DEVICE void report(FaultKind kind, std::int64_t at) const {
    if (fault != nullptr) *fault = fault_code(kind, at);
  }

  BagList bags;
  List offset2bag;
  SortedRows sorted;
  std::uint32_t* fault;
};

}  // namespace

// NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes it
BagList survey(Queue& queue, const Pooling& pooling, const SurveyWishes& wishes,
               std::uint32_t* fault) {
  BagList bags(pooling);
  if (wishes.sizes && pooling.padding != kNoPadding)
    bags.paddings = queue.take_zeroed<unsigned long long>(bags.count);
  SortedRows sorted{nullptr,
                    static_cast<int>(std::bit_width(static_cast<std::uint64_t>(bags.length))),
                    bags.length, bags.rows};
  if (wishes.sorted != nullptr) sorted.keys = queue.take<std::uint64_t>(bags.length);
  queue.launch_over(Survey{bags, wishes.offset2bag, sorted, fault},
                    std::max(bags.length, bags.offset_count));
  if (wishes.sorted != nullptr) {
    sorted.keys = sort(queue, sorted.keys, bags.length);
    *wishes.sorted = sorted;
  }
  return bags;
}

}  // namespace gridwarp::GRIDWARP_GPU
