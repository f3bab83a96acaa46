// How one call runs: its strategy, and how its work is cut. Only `wave_items` depends on the number
// of threads, and that changes no sum.
#pragma once

#include <functional>
#include <limits>

#include "core/strategy.h"
#include "cpu/sampling/call.h"
#include "cpu/sampling/tiling.h"

namespace gridwarp::cpu {

// With more terms than this on one box, sums of float32 could drift beyond the tolerance.
inline constexpr int kMostTermsInFloat32 = 64;

struct Schedule : CpuStrategy {
  // The room for one pixel's sums.
  [[nodiscard]] int width() const { return padded_channels(slab_channels); }

  bool reads_by_point = false;  // see rows.h
  int block_points = kBlockPoints;
  int slab_channels = 0;
  std::int64_t stack = 1;       // items whose points share blocks
  std::int64_t wave_items = 1;  // that are staged, or put in order, at one time

  // For an order other than the given one. A wave then has one image.
  Tiling tiling;
  std::int64_t batch_blocks = 0;  // of points, that are put in order at one time

  // For the input's gradient. A task sums one tile of one slab of channels, or one chunk of its
  // points.
  std::int64_t chunks = 1;
  // The direct accumulator clears lines of at least this many elements past the caches.
  std::int64_t least_streamed = std::numeric_limits<std::int64_t>::max();
};

// Whether float32 holds every pixel index exactly, and int32 every offset.
bool fits_float32(const Call& call);

// Takes a tiling, and gives the share of points that are in another bin than the point before.
using ShareOfJumps = std::function<double(const Tiling&)>;

// `real` is the type of the arithmetic.
Schedule choose(const Call& call, DType real, int threads, const ShareOfJumps& share_of_jumps,
                const StrategyProbe* probe);

}  // namespace gridwarp::cpu
