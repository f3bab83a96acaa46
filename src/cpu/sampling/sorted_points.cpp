#include "cpu/sampling/sorted_points.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "cpu/sampling/blocks.h"
#include "cpu/sampling/tile_finder.h"

namespace gridwarp::cpu {
namespace {

constexpr int kMostChannels = 4;                   // more would cost as much to copy as to sample
constexpr std::int64_t kLeastItemBytes = 6 << 20;  // a smaller one stays in the caches anyway
constexpr std::int64_t kMostScratchBytes = 256 << 20;
constexpr int kBinBits = 12;  // the ends of all bins must stay in the L2 cache
constexpr std::int64_t kSegmentPoints = 32 << 10;

// The tile, above one bit for each axis on which the point reaches the next. Scatter then gets
// runs.
std::uint64_t class_of(std::int64_t key) {
  return key < 0 ? 0
                 : (key >> kTileKeyShift << kMaxSpatialRank) | (key & 1) | (key >> 1 & 2) |
                       (key >> 2 & 4);
}

template <int kChannels = kMostChannels, class Visit>
void visit_channels(int channels, const Visit& visit) {
  if (channels == kChannels) return visit(std::integral_constant<int, kChannels>());
  if constexpr (kChannels > 1) visit_channels<kChannels - 1>(channels, visit);
}

}  // namespace

template <class Real>
bool SortedPoints<Real>::pays(const Sampling& sampling, const Image& input,
                              const Machine& machine) {
  constexpr std::int64_t kBytes = sizeof(Real);
  if (sampling.is_empty() || sampling.is_warp() || sampling.rank == 1 ||
      sampling.taps_per_axis() == 1 || !sampling.directions.empty() ||
      sampling.channels > kMostChannels || input.array.dtype != kDTypeOf<Real>) {
    return false;
  }
  const std::int64_t point_bytes = 4 + (2 * sampling.rank + sampling.channels) * kBytes;
  if (sampling.pixels() * sampling.channels * kBytes < kLeastItemBytes ||
      sampling.points < kSegmentPoints ||
      sampling.batch * sampling.points > kMostScratchBytes / point_bytes) {
    return false;
  }
  // Sorting saves nothing on a line that is read only once.
  const std::int64_t rows_read = sampling.points * sampling.corners() / sampling.taps_per_axis();
  if (rows_read < 2 * sampling.pixels() * kBytes / std::int64_t{kCacheLine}) return false;

  return share_of_jumps<Real>(sampling, Tiling(sampling, input.array.batch), machine) > 0.6;
}

template <class Real>
SortedPoints<Real>::SortedPoints(const Sampling& original, const Machine& machine)
    : sampling_(original),
      machine_(machine),
      places_(original.coordinates.batch * original.points) {
  find_places();
  coordinates_ = sorted(original.coordinates, original.rank);
  sampling_.coordinates = coordinates_.array;
}

// A stable counting sort, with counts of its own for each segment of points.
template <class Real>
void SortedPoints<Real>::find_places() {
  const std::int64_t items = sampling_.coordinates.batch;
  const std::int64_t points = sampling_.points;
  const Tiling tiling(sampling_, sampling_.batch);
  const int class_bits =
      static_cast<int>(std::bit_width(static_cast<std::uint64_t>(tiling.tiles - 1))) +
      kMaxSpatialRank;
  const int shift = std::max(class_bits - kBinBits, 0);
  const std::int64_t bins = std::int64_t{1} << (class_bits - shift);
  const std::int64_t segments = divide_up(points, kSegmentPoints);
  const Scratch<std::uint32_t> counts(items * segments * bins);
  const Threads& threads = machine_.threads;
  const auto for_each_segment = [&](const auto& visit) {
    threads.parallel_for(items * segments, [&](std::int64_t task, int worker) {
      const std::int64_t first = task % segments * kSegmentPoints;
      visit(task / segments, first, std::min(first + kSegmentPoints, points), &counts[task * bins],
            worker);
    });
  };

  const Scratch<TileFinder<Real>> finders(threads.workers_for(items * segments));
  for_each_segment([&](std::int64_t item, std::int64_t first, std::int64_t end,
                       std::uint32_t* own_counts, int worker) {
    std::fill_n(own_counts, bins, 0);
    for_each_block(first, end, kBlockPoints, [&](const Run& run) {
      const auto* const keys = finders[worker].keys_of(sampling_, tiling, machine_, item, run);
      std::uint32_t* const bin = &places_[item * points + run.first];
      for (int point = 0, count = run.count; point < count; ++point) {
        bin[point] = static_cast<std::uint32_t>(class_of(keys[point]) >> shift);
        ++own_counts[bin[point]];
      }
    });
  });
  threads.parallel_for(items, [&](std::int64_t item, int /*worker*/) {
    std::uint32_t start = 0;
    for (std::int64_t bin = 0; bin < bins; ++bin) {
      for (std::int64_t segment = 0; segment < segments; ++segment)
        start += std::exchange(counts[(item * segments + segment) * bins + bin], start);
    }
  });
  for_each_segment([&](std::int64_t item, std::int64_t first, std::int64_t end, std::uint32_t* next,
                       int /*worker*/) {
    for (std::uint32_t& place : std::span(&places_[item * points + first], end - first))
      place = next[place]++;
  });
}

template <class Real>
typename SortedPoints<Real>::Copy SortedPoints<Real>::room_for(std::int64_t batch,
                                                               std::int64_t channels) const {
  Scratch<Real> memory(batch * sampling_.points * channels);
  const PointArray array =
      interleaved_array(memory.data(), kDTypeOf<Real>, batch, sampling_.points, channels);
  return {std::move(memory), array, static_cast<int>(channels)};
}

template <class Real>
template <class Move>
void SortedPoints<Real>::for_each_block_of(const PointArray& array, const Copy& copy,
                                           const Move& move) const {
  const Blocks blocks(copy.array.batch, {sampling_.points, kBlockPoints, false}, copy.channels);
  blocks.run(machine_.threads, [&](std::int64_t item, const Run& run, int /*worker*/) {
    RowBuffer<Real, kMostChannels> buffer;
    const std::int64_t owner = sampling_.coordinates.batch == 1 ? 0 : item;
    move(Slice{array, item, 0, copy.channels}, only(run),
         &places_[owner * sampling_.points + run.first],
         reinterpret_cast<Real*>(copy.array.at(item, 0)), buffer.rows());
  });
}

template <class Real>
typename SortedPoints<Real>::Copy SortedPoints<Real>::sorted(const PointArray& array,
                                                             std::int64_t channels) const {
  Copy copy = room_for(array.batch, channels);
  for_each_block_of(array, copy,
                    [&](const Slice& slice, const PointSet& points, const std::uint32_t* places,
                        Real* to, Rows<Real> buffer) {
                      const Rows<Real> rows =
                          machine_.kernels.in<Real>().rows.read(slice, points, buffer);
                      visit_channels(slice.channels, [&](auto count) {
                        for (int point = 0; point < points.count; ++point) {
                          Real* const pixel = to + std::int64_t{places[point]} * count;
                          prefetch(reinterpret_cast<std::uintptr_t>(pixel) + kCacheLine);
                          for (int channel = 0; channel < count; ++channel)
                            pixel[channel] = rows[channel][point];
                        }
                      });
                    });
  return copy;
}

template <class Real>
void SortedPoints<Real>::unsort(const Copy& copy, const PointArray& array) const {
  const RowKernels<Real>& kernels = machine_.kernels.in<Real>().rows;
  for_each_block_of(array, copy,
                    [&](const Slice& slice, const PointSet& points, const std::uint32_t* places,
                        const Real* from, Rows<Real> buffer) {
                      const Rows<Real> rows = rows_for(slice, points, kernels.lanes, buffer);
                      visit_channels(slice.channels, [&](auto count) {
                        for (int point = 0; point < points.count; ++point) {
                          const Real* const pixel = from + std::int64_t{places[point]} * count;
                          prefetch(reinterpret_cast<std::uintptr_t>(pixel) + kCacheLine);
                          for (int channel = 0; channel < count; ++channel)
                            rows[channel][point] = pixel[channel];
                        }
                      });
                      kernels.write(slice, points, rows);
                    });
}

template class SortedPoints<float>;
template class SortedPoints<double>;

}  // namespace gridwarp::cpu
