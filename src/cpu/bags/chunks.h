// Shares out passes over a list that do little with each element.
#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

#include "cpu/threads.h"

namespace gridwarp::cpu {

// Fewer elements than this are not worth a thread.
inline constexpr std::int64_t kChunkElements = 32 << 10;

// Calls visit(first, end) for chunks that cover [0, count).
template <class Visit>
void for_each_chunk(std::int64_t count, const Threads& threads, const Visit& visit,
                    std::int64_t chunk_size = kChunkElements) {
  threads.parallel_for(divide_up(count, chunk_size), [&](std::int64_t chunk, int /*worker*/) {
    visit(chunk * chunk_size, std::min((chunk + 1) * chunk_size, count));
  });
}

// Copies some elements of [0, count) to a new list, in order, and returns how many they are.
// count_in(first, end) counts those of a chunk. copy(first, end, rank) puts them into the new list
// from `rank` on, and returns the rank after its last.
template <class CountIn, class Copy>
std::int64_t compact(std::int64_t count, const Threads& threads, const CountIn& count_in,
                     const Copy& copy) {
  const int chunks = threads.workers_for(count / kChunkElements);
  const auto start_of = [&](std::int64_t chunk) { return count * chunk / chunks; };
  std::vector<std::int64_t> ranks(chunks + 1);
  threads.parallel_for(chunks - 1, [&](std::int64_t chunk, int /*worker*/) {
    ranks[chunk + 1] = count_in(start_of(chunk), start_of(chunk + 1));
  });
  std::partial_sum(ranks.begin(), ranks.end(), ranks.begin());
  threads.parallel_for(chunks, [&](std::int64_t chunk, int /*worker*/) {
    const std::int64_t next = copy(start_of(chunk), start_of(chunk + 1), ranks[chunk]);
    if (chunk == chunks - 1) ranks.back() = next;
  });
  return ranks.back();
}

}  // namespace gridwarp::cpu
