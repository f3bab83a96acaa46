// Which strategy a sampling call takes. The thresholds are reasoned from bytes and sectors, and
// have not been measured. The sweep in benchmarks/gpu.py times every strategy on both sides of
// each.
#include <algorithm>
#include <cmath>

#include "gpu/sampling/arrays.h"
#include "gpu/sampling/call.h"
#include "gpu/sampling/lean/dispatch.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

// A block of a lean kernel takes one item, so with fewer threads most of each warp would be idle.
constexpr std::int64_t kLeastThreadsPerItem = 16;

// With fewer points, a thread for each would leave much of a large GPU idle.
constexpr std::int64_t kPointsToFillAGpu = 1 << 15;

// From here, a pixel's channels fill a 32-byte sector of a channels-last float32 array.
constexpr std::int64_t kManyChannels = 8;

// In points for each pixel. A tile, or a staged gradient, costs something for every pixel.
constexpr double kDenseEnoughToSum = 0.25;
constexpr double kDenseEnoughToCopy = 1;

// So many terms on each pixel would drift, and their atomics would queue. A small image fits a tile
// wherever its points are, so the tile's partial sums prevent both.
constexpr double kCrowded = 64;
constexpr std::int64_t kSmallImage = 1024;

// Points in an array with a short side are mostly queries or rays, which are scattered. Those in an
// array like a picture mostly move smoothly, and then read planar channels well as they are.
bool is_list(const Sampling& sampling) {
  constexpr std::int64_t kShortSide = 16;
  return *std::min_element(sampling.point_extent.begin(),
                           sampling.point_extent.begin() + sampling.rank) <= kShortSide;
}

// A lean kernel also forms the offsets of taps that are a little outside, and of the channel after
// the last, so there is a margin.
bool fits_lean_offsets(const Strided& array) {
  constexpr std::int64_t kHalo = 2 * Cubic::kTaps;
  return fits_32_bits(array, {kHalo, kHalo, kHalo, 1, 0});
}

bool has_lean_filter(const Sampling& sampling) {
  return sampling.directions.empty() && sampling.mode != Mode::label &&
         visit_filter(sampling.mode, [&](auto filter) {
           return has_lean_kernels<decltype(filter)>(sampling.rank, sampling.padding);
         });
}

bool suits_lean_kernels(const SamplingCall& call) {
  const Sampling& sampling = call.sampling;
  const DType dtype = call.input.dtype;
  const bool has_own_fill =
      sampling.fill != 0 || std::signbit(sampling.fill) || !sampling.channel_fill.empty();
  const bool sums_over_batch = call.grad_coordinates && sampling.coordinates.batch < sampling.batch;
  const Strided coordinates = strided_points(sampling, sampling.coordinates, sampling.rank);
  const bool has_plain_positions = sampling.cutoff == Cutoff::none && !sampling.has_own_pixels() &&
                                   is_floating(coordinates.dtype);
  return has_lean_filter(sampling) && !has_own_fill && has_plain_positions &&
         sampling.suits_float32() && is_floating(dtype) && call.values.dtype == dtype &&
         !(sampling.matrix && sampling.matrix->is_projective) &&
         !(call.grad_input && call.deterministic) && !sums_over_batch &&
         (!call.grad_coordinates || call.grad_coordinates->dtype != DType::float64) &&
         std::ranges::all_of(
             std::array{call.input, call.values, coordinates, call.grad_input.value_or(Strided{}),
                        call.grad_coordinates.value_or(Strided{})},
             fits_lean_offsets);
}

bool can_run(Strategy strategy, const SamplingCall& call, const Queue& queue) {
  switch (strategy) {
    case Strategy::general: return true;
    case Strategy::points:
    case Strategy::channels: return suits_lean_kernels(call);
    case Strategy::tile: return suits_lean_kernels(call) && call.grad_input;
    case Strategy::staged:
      return suits_lean_kernels(call) && !queue.spares_scratch() &&
             fits_lean_offsets(call.input.padded_twin(nullptr, DType::float32, kPackWidth));
    default: return false;
  }
}

Strategy fastest(const SamplingCall& call, const Queue& queue) {
  const Sampling& sampling = call.sampling;
  if (!suits_lean_kernels(call)) return Strategy::general;
  const bool has_many_channels = sampling.channels >= kManyChannels;
  const std::int64_t points = sampling.points * sampling.batch;
  const double density = static_cast<double>(points) /
                         static_cast<double>(sampling.pixels() * call.input.size[kItemAxis]);
  if (call.grad_input && density >= kCrowded && sampling.pixels() <= kSmallImage &&
      sampling.points >= kBlockThreads)
    return Strategy::tile;
  if (has_packs(call.grad_input.value_or(call.input)) && sampling.channels >= kPackWidth)
    return Strategy::channels;
  const bool repays_copies = call.grad_input ? density >= kDenseEnoughToSum
                                             : density >= kDenseEnoughToCopy && is_list(sampling);
  if (has_many_channels && repays_copies && can_run(Strategy::staged, call, queue))
    return Strategy::staged;
  if (has_many_channels && points < kPointsToFillAGpu) return Strategy::channels;
  if (sampling.points < kLeastThreadsPerItem) return Strategy::general;
  // A large grid may be a crop at full scale, however sparse it is over the whole image.
  const bool may_share_pixels = density >= kDenseEnoughToSum || sampling.points >= kBlockThreads;
  return call.grad_input && may_share_pixels ? Strategy::tile : Strategy::points;
}

}  // namespace

bool is_narrow(const SamplingCall& call) {
  const Sampling& sampling = call.sampling;
  const auto fits = [](const Strided& array) {
    return array.dtype != DType::float64 && fits_32_bits(array);
  };
  const auto points_fit = [&](const PointArray& array) {
    return fits(strided_points(sampling, array, sampling.rank));
  };
  return sampling.suits_float32() && points_fit(sampling.coordinates) &&
         std::ranges::all_of(sampling.directions, points_fit) && fits(call.input) &&
         fits(call.values) && fits(call.grad_input.value_or(Strided{})) &&
         fits(call.grad_coordinates.value_or(Strided{}));
}

Strategy choose(const SamplingCall& call, const Queue& queue) {
  const std::optional<Strategy> forced = queue.forced_strategy();
  return forced && can_run(*forced, call, queue) ? *forced : fastest(call, queue);
}

}  // namespace gridwarp::GRIDWARP_GPU
