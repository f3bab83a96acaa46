// A radix sort, least significant digit first.
#include "cpu/bags/sort.h"

#include <bit>
#include <utility>

#include "cpu/bags/chunks.h"
#include "cpu/counting_sort.h"

namespace gridwarp::cpu {
namespace {

constexpr int kMostDigitBits = 15;  // the counts still fit the L2 cache

int bits_for(std::int64_t count) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count)));
}

// Moves key_at(0 .. count - 1) into `sorted`, stably by one digit.
template <class KeyAt>
void sort_by_digit(const KeyAt& key_at, std::int64_t count, int shift, int bits,
                   std::uint64_t* sorted, const Threads& threads) {
  const std::int64_t digits = std::int64_t{1} << bits;
  CountingSort sort(threads.workers_for(count / std::max(kChunkElements, digits)), digits);
  const auto for_each_key = [&](int chunk, const auto& visit) {
    const KeyAt key_of = key_at;  // copies, which the stores cannot alias
    const std::uint64_t mask = digits - 1;
    const int down = shift;
    for (std::int64_t at = count * chunk / sort.chunks(), end = count * (chunk + 1) / sort.chunks();
         at < end; ++at) {
      const std::uint64_t key = key_of(at);
      visit((key >> down) & mask, key);
    }
  };
  sort.run(threads, for_each_key,
           [sorted](std::uint64_t key, std::int64_t rank) { sorted[rank] = key; });
}

}  // namespace

SortedRows::SortedRows(const std::int64_t* rows, std::int64_t count, std::int64_t table_rows,
                       const Threads& threads)
    : position_bits_(bits_for(count)), keys_(count) {
  if (count == 0) return;
  const int row_bits = bits_for(std::max<std::int64_t>(table_rows - 1, 1));
  // No more counts than keys, so that a short list costs little.
  const auto passes = divide_up(row_bits, std::clamp(position_bits_ - 1, 3, kMostDigitBits));
  const auto bits = static_cast<int>(divide_up(row_bits, passes));

  const auto first_key = [rows, shift = position_bits_](std::int64_t at) {
    return (static_cast<std::uint64_t>(rows[at]) << shift) | static_cast<std::uint64_t>(at);
  };
  sort_by_digit(first_key, count, position_bits_, bits, keys_.data(), threads);
  Scratch<std::uint64_t> spare(passes > 1 ? count : 0);
  for (int done = bits; done < row_bits; done += bits) {
    sort_by_digit([keys = keys_.data()](std::int64_t at) { return keys[at]; }, count,
                  position_bits_ + done, bits, spare.data(), threads);
    std::swap(keys_, spare);
  }
}

}  // namespace gridwarp::cpu
