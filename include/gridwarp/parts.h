// Warps one part of an output that is too large for memory, from the pixels that this part needs.
// find_reach() says which those are, the caller fetches them, and warp_part() gives what warp()
// would have. Both take host arrays alone. Spatial axes are in array order throughout.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gridwarp/export.h"
#include "gridwarp/pixels.h"

namespace gridwarp {

struct Interval {
  std::int64_t start = 0;
  std::int64_t stop = 0;  // one beyond the last

  bool operator==(const Interval&) const = default;
};

using Intervals = std::vector<Interval>;

struct WarpPart {
  Dims input_size{};             // S, of the whole input
  Dims origin{};                 // of the part, in the whole output
  Dims size{};                   // of the part, and so of the map's displacement
  DType dtype = DType::float32;  // of the input
};

// A box for each cell that any item of the batch reads, which covers the pixels that it reads
// there. A box has an interval for each axis. Cells are cut by `cuts`, which has rising positions
// for each axis. A spline reads as far as its prefilter can tell from the precision of the sums.
GRIDWARP_API std::vector<Intervals> find_reach(const WarpPart& part, const Map& map,
                                               std::span<const std::vector<std::int64_t>> cuts,
                                               const PixelOptions& options = {},
                                               const Context& context = {});

// The same, but for a map with no displacement it takes no time for each point. Its boxes may then
// be somewhat larger, and in a few more cells.
GRIDWARP_API std::vector<Intervals> bound_reach(const WarpPart& part, const Map& map,
                                                std::span<const std::vector<std::int64_t>> cuts,
                                                const PixelOptions& options = {},
                                                const Context& context = {});

// `kept` has rising intervals for each axis, which must cover the boxes. `excerpt` is the input
// with all else cut out of each axis. Its pixels outside the boxes may hold anything, but a
// prefilter needs them to be finite and no larger than the others, such as zeros.
GRIDWARP_API void warp_part(const WarpPart& part, const ConstView& excerpt,
                            std::span<const Intervals> kept, const Map& map, const View& output,
                            const PixelOptions& options = {}, const Context& context = {});

}  // namespace gridwarp
