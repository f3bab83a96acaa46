#include <atomic>

#include "cpu/embedding_bag.h"

namespace gridwarp::cpu {

bool all_below(const Sequence& indices, std::int64_t count, std::int64_t rows,
               const Threads& threads) {
  constexpr std::int64_t kTaskIndices = 16 << 10;
  std::atomic<bool> all = true;
  threads.parallel_for(divide_up(count, kTaskIndices), [&](std::int64_t task, int /*worker*/) {
    // With no branch: a bad index sets the top bit of one term or the other.
    const auto last = static_cast<std::uint64_t>(rows - 1);
    std::uint64_t bits = 0;
    const auto add = [&](std::int64_t /*at*/, std::int64_t index) {
      bits |= static_cast<std::uint64_t>(index) | (last - static_cast<std::uint64_t>(index));
    };
    indices.for_each_integer(std::min((task + 1) * kTaskIndices, count), add, task * kTaskIndices);
    if (bits >> 63 != 0) all = false;
  });
  return all;
}

}  // namespace gridwarp::cpu
