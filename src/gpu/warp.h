// Operations across the lanes of a warp, which has 32 or 64 of them.
//
// Every lane of the warp must make each call, so a block that uses them has whole warps, and its
// threads do not leave early. Values move only within a team: up to 32 adjacent lanes, a power of
// two. So no result depends on the width of the warp.
#pragma once

#include <cstdint>

#include "gpu/platform.h"

namespace gridwarp::GRIDWARP_GPU {

inline constexpr int kLargestTeam = 32;

// The `value` of the thread whose index in the block is `sender`, which is in the caller's team.
// For any other sender the result means nothing.
template <class T>
GRIDWARP_DEVICE T shuffle(T value, int sender) {
  std::uint32_t words[sizeof(T) / 4];
  static_assert(sizeof(words) == sizeof(T));
  __builtin_memcpy(words, &value, sizeof(T));
  GRIDWARP_UNROLL
  for (std::uint32_t& word : words) word = shuffle_word(word, sender);
  __builtin_memcpy(static_cast<void*>(&value), words, sizeof(T));
  return value;
}

GRIDWARP_DEVICE bool all_in_warp(bool condition) { return !any_in_warp(!condition); }

// Gives each lane of a team the same sum.
template <class T>
GRIDWARP_DEVICE T sum_over_team(T value, int thread, int team_size) {
  GRIDWARP_NO_UNROLL
  for (int distance = 1; distance < team_size; distance *= 2)
    value += shuffle(value, thread ^ distance);
  return value;
}

}  // namespace gridwarp::GRIDWARP_GPU
