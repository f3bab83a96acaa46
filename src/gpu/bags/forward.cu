// One kernel checks the indices and offsets, and writes every result.
#include "gpu/bags/forward.h"

#include "gpu/bags/maximum.h"
#include "gpu/bags/reduce.h"
#include "gpu/bags/sum.h"
#include "gpu/operators.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

template <class Real>
struct BagSegments {
  static constexpr bool kHasLosers = false;

  GRIDWARP_DEVICE void prepare(const Thread& thread, std::int64_t threads) const {
    GRIDWARP_NO_UNROLL
    for (std::int64_t at = thread.overall(); at < bags.offset_count; at += threads)
      bags.check_offset(at);
    if (!offset2bag.exists()) return;
    const std::int64_t used = bags.count == 0 ? 0 : bags.start_of(bags.count);
    GRIDWARP_NO_UNROLL
    for (std::int64_t at = used + thread.overall(); at < bags.length; at += threads)
      offset2bag.set_integer(at, kNone);
  }

  [[nodiscard]] GRIDWARP_DEVICE Segment find(std::int64_t bag) const {
    return bag < count ? Segment{bags.start_of(bag), bags.start_of(bag + 1), bag} : no_segment();
  }

  [[nodiscard]] GRIDWARP_DEVICE std::int64_t owner_of(std::int64_t first, std::int64_t last) const {
    const std::int64_t bag = bags.bag_of(first);
    return bag != kNone && last < bags.start_of(bag + 1) ? bag : kNone;
  }

  [[nodiscard]] GRIDWARP_DEVICE Term<Real> term(std::int64_t at, const Segment& segment,
                                                bool is_first_group) const {
    const Real weight = bags.weights.exists() ? bags.weights.real<Real>(at) : 1;
    const std::int64_t row = bags.checked_row_of(at);
    if (is_first_group && offset2bag.exists()) offset2bag.set_integer(at, segment.owner);
    return {row, weight};
  }

  [[nodiscard]] GRIDWARP_DEVICE std::int64_t target_of(const Segment& segment) const {
    return segment.owner;
  }

  GRIDWARP_DEVICE void note_size(const Segment& segment, std::int64_t size) const {
    if (sizes.exists()) sizes.set_integer(segment.owner, size);
  }

  std::int64_t count;
  BagList bags;
  List offset2bag;
  List sizes;
};

void reduce_bags(Queue& queue, const Pooling& pooling, const PoolingOutputs& outputs,
                 const List& winners, bool reads_table, std::uint32_t* fault) {
  const Reduction job{pooling.table, outputs.output.value_or(Matrix{}),
                      reads_table ? pooling.columns : 0, pooling.indices.size,
                      /*may_be_skewed=*/false};
  visit_floating(pooling.table.dtype, [&](auto type) {
    using T = decltype(type);
    const BagSegments<RealFor<T>> segments{pooling.bags, BagList(pooling, fault),
                                           List(outputs.offset2bag), List(outputs.bag_size)};
    if (pooling.mode == BagMode::max) return reduce<Maximum, T>(queue, job, segments, winners);
    reduce<Sum, T>(queue, job, segments, SumOptions{pooling.mode == BagMode::mean});
  });
}

}  // namespace

void find_winners(Queue& queue, const Pooling& pooling, const List& winners) {
  reduce_bags(queue, pooling, {}, winners, true, nullptr);
}

void pool(Queue& queue, const Pooling& pooling, const PoolingOutputs& outputs,
          std::uint32_t* fault) {
  reduce_bags(queue, pooling, outputs, List(outputs.max_indices),
              outputs.output || outputs.max_indices, fault);
}

}  // namespace gridwarp::GRIDWARP_GPU
