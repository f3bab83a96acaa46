// On a GPU, one thread goes through a segment of terms in order, so that no sum needs atomics. To
// keep that short, all terms are also cut into pieces of one size. A piece that lies within a
// segment is reduced beforehand by a thread of its own, and then counts as one term.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace gridwarp {

// Near the square root of the number of terms, so that no thread takes many more steps than that.
inline int piece_bits(std::int64_t terms) {
  return std::max(7, static_cast<int>(std::bit_width(static_cast<std::uint64_t>(terms))) / 2);
}

}  // namespace gridwarp
