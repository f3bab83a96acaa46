// How a team of lanes shares the channels of a point or a pixel, a pack at a time.
#pragma once

#include <algorithm>
#include <bit>

#include "gpu/sampling/lean/arrays.h"
#include "gpu/sampling/lean/patches.h"
#include "gpu/warp.h"

namespace gridwarp::GRIDWARP_GPU {

class ChannelLanes {
 public:
  // A kernel moves values between a channels-last image and `across`, which may be planar.
  ChannelLanes(std::int64_t points, std::int64_t channels, const Strided& across)
      : channels_(static_cast<int>(channels)) {
    // With 4 lanes, a warp still takes whole 32-byte sectors of a planar array.
    const std::int64_t wanted =
        std::max<std::int64_t>(across.has_adjacent_channels() ? 8 : 4, kThreadsToFillAGpu / points);
    const std::int64_t lanes =
        std::min({wanted, divide_up(channels, kPackWidth), std::int64_t{kLargestTeam}});
    bits_ = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(lanes))) - 1;
  }

  [[nodiscard]] GRIDWARP_PORTABLE int count() const { return 1 << bits_; }
  [[nodiscard]] GRIDWARP_DEVICE int point_of(const Thread& thread) const {
    return thread.index >> bits_;
  }

  [[nodiscard]] GRIDWARP_DEVICE int lane_of(const Thread& thread) const {
    return thread.index & (count() - 1);
  }

  [[nodiscard]] PatchShape patch(int rank) const {
    const int points = kBlockThreads / count();
    const int width = std::min(points, count() == 1 ? 32 : 16);
    const int depth = rank == 3 && points >= 4 * width ? 2 : 1;
    return {{width, points / width / depth, depth}};
  }

  // Calls visit(channel, how many are left from there) for each of a lane's packs.
  template <class Visit>
  GRIDWARP_DEVICE void for_each(const Thread& thread, const Visit& visit) const {
    GRIDWARP_NO_UNROLL
    for (int channel = lane_of(thread) * kPackWidth; channel < channels_;
         channel += kPackWidth << bits_) {
      visit(channel, channels_ - channel);
    }
  }

 private:
  int channels_;
  int bits_ = 0;
};

}  // namespace gridwarp::GRIDWARP_GPU
