#include <algorithm>
#include <atomic>

#include "cpu/bags/chunks.h"
#include "cpu/embedding_bag.h"

namespace gridwarp::cpu {
namespace {

// With no branch: a bad index sets the top bit of one term or the other.
bool are_rows(const Sequence& indices, std::int64_t first, std::int64_t end, std::int64_t rows) {
  bool all = true;
  const auto check = [&]<class T>(T /*type*/) {
    using Bits = std::make_unsigned_t<T>;
    const auto last =
        static_cast<Bits>(std::min<std::int64_t>(rows - 1, std::numeric_limits<T>::max()));
    Bits below = 0;
    Bits above = 0;
    const auto add = [&](std::int64_t /*at*/, T index) {
      below |= static_cast<Bits>(index);
      above |= last - static_cast<Bits>(index);
    };
    // In stretches of a constant length, which the compiler unrolls.
    constexpr int kStretch = 32;
    const T* const dense = indices.is_dense() ? reinterpret_cast<const T*>(indices.data) : nullptr;
    for (; dense != nullptr && first + kStretch <= end; first += kStretch) {
      for (int at = 0; at < kStretch; ++at) add(at, dense[first + at]);
    }
    indices.for_each<T>(end, add, first);
    all = static_cast<T>(below | above) >= 0;
  };
  indices.dtype == DType::int32 ? check(std::int32_t{}) : check(std::int64_t{});
  return all;
}

}  // namespace

bool are_in_range(const Sequence& indices, std::span<const IndexRange> ranges,
                  const Threads& threads) {
  std::atomic<bool> all = true;
  for_each_chunk(ranges.back().end, threads, [&](std::int64_t first, std::int64_t end) {
    for (auto range = std::ranges::upper_bound(ranges, first, {}, &IndexRange::end); first < end;
         first = range++->end) {
      if (!are_rows(indices, first, std::min(range->end, end), range->rows)) all = false;
    }
  });
  return all;
}

}  // namespace gridwarp::cpu
