#include "cpu/sampling/tiling.h"

#include <algorithm>
#include <bit>

#include "cpu/threads.h"

namespace gridwarp::cpu {
namespace {

constexpr std::int64_t kTileBytes = 384 << 10;
constexpr std::int64_t kScatteredTileBytes = 2 << 20;
constexpr std::int64_t kStackBytes = 24 << 10;  // within the L1 cache
constexpr std::int64_t kWantedTasks = 64;
constexpr std::int64_t kScatteredTasks = 16;          // each has a large buffer
constexpr std::int64_t kLeastTaskCorners = 64 << 10;  // less work is not worth another task
constexpr std::int64_t kLeastTileSide = 4;            // so that cubic reaches at most three
constexpr std::int64_t kRowPreference = 16;           // long rows make long runs of points

std::int64_t volume(const PerAxis<std::int64_t>& size) { return size[0] * size[1] * size[2]; }

// Halves the longest side until a tile has at most that many pixels.
PerAxis<std::int64_t> tile_size(PerAxis<std::int64_t> size, std::int64_t most_pixels) {
  while (volume(size) > most_pixels) {
    int longest = -1;
    std::int64_t length = 0;
    for (int axis = 0; axis < kMaxSpatialRank; ++axis) {
      const std::int64_t weighted = axis == 0 ? size[axis] : size[axis] * kRowPreference;
      if (size[axis] > kLeastTileSide && weighted >= length) {
        longest = axis;
        length = weighted;
      }
    }
    if (longest < 0) break;
    size[longest] =
        static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(size[longest] - 1)));
  }
  return size;
}

// The corners of a point would otherwise share cache sets, and alias in the store buffer.
std::int64_t padded(std::int64_t stride) {
  constexpr std::int64_t kLine = kCacheLine / sizeof(double);
  return stride % (32 * kLine) == 0 ? stride + 2 * kLine : stride;
}

}  // namespace

Tiling::Tiling(const Sampling& sampling, std::int64_t items, bool is_scattered)
    : group_channels(static_cast<int>(std::bit_ceil(
          static_cast<unsigned>(std::min<std::int64_t>(sampling.channels, kMaxGroupChannels))))),
      groups(divide_up(sampling.channels, group_channels)) {
  const std::int64_t pixels = sampling.pixels();
  const std::int64_t tile_pixels = kTileBytes / (group_channels * std::int64_t{sizeof(double)});
  const std::int64_t corners = sampling.points * (sampling.batch / items) * sampling.corners();
  const std::int64_t parts = std::clamp<std::int64_t>(corners / kLeastTaskCorners, 1,
                                                      divide_up(kWantedTasks, items * groups));
  // Each chunk clears and merges a whole image, which must stay a small part of its work.
  const std::int64_t affordable_chunks = corners / (8 * pixels);
  if (pixels <= tile_pixels && 4 * affordable_chunks >= parts) {
    size = sampling.extent;
    chunks = std::clamp<std::int64_t>(affordable_chunks, 1, parts);
  } else if (is_scattered && pixels <= tile_pixels * kScatteredTileBytes / kTileBytes) {
    size = sampling.extent;
    chunks = std::clamp<std::int64_t>(2 * affordable_chunks, 1,
                                      std::min(parts, divide_up(kScatteredTasks, items * groups)));
  } else {
    size = tile_size(sampling.extent, std::min(tile_pixels, divide_up(pixels, parts)));
  }

  for (int axis = 0; axis < kMaxSpatialRank; ++axis) {
    count[axis] = divide_up(sampling.extent[axis], size[axis]);
    tiles *= count[axis];
    stride[axis] = axis == 0 ? group_channels : padded(stride[axis - 1] * size[axis - 1]);
  }
  item_stride = stride[2] * size[2];
  if (sampling.points_run_on && tiles == 1 && items == sampling.batch) {
    const std::int64_t room = kStackBytes / (item_stride * std::int64_t{sizeof(double)});
    stacked_items = std::clamp<std::int64_t>(room, 1, std::min<std::int64_t>(items, kBlockPoints));
  }
  spare = item_stride * stacked_items;
  constexpr std::int64_t kLine = kCacheLine / sizeof(double);
  buffer_size = divide_up(spare + std::int64_t{kSparePixels} * group_channels, kLine) * kLine;
}

Window Tiling::window_of(const Sampling& sampling, std::int64_t tile) const {
  Window window{.stride = stride, .item_stride = stacked_items > 1 ? item_stride : 0};
  for (int axis = 0; axis < kMaxSpatialRank; ++axis) {
    if (tile > 0) {
      window.origin[axis] = tile % count[axis] * size[axis];
      tile /= count[axis];
    }
    window.size[axis] = std::min(size[axis], sampling.extent[axis] - window.origin[axis]);
  }
  return window;
}

}  // namespace gridwarp::cpu
