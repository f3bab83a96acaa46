// Every threshold of sampling on the CPU is here. benchmarks/strategies.cpp times the alternatives.
#include "cpu/sampling/schedule.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>

#include "cpu/sampling/blocks.h"

namespace gridwarp::cpu {
namespace {

using Order = CpuStrategy::Order;
using Reader = CpuStrategy::Reader;
using Accumulator = CpuStrategy::Accumulator;

constexpr std::int64_t kMaxOffset32 = std::numeric_limits<std::int32_t>::max();

// Reading
constexpr std::int64_t kLeastStagedChannels = 8;     // fewer do not fill the lanes
constexpr std::int64_t kLeastByPointBytes = 16;      // of a pixel: the narrowest vector
constexpr double kLeastStagedDensity = 1;            // the copy must be read at least once over
constexpr double kLeastPlanesDensity = 2;            // a copy that has no lanes to fill pays later
constexpr std::int64_t kMostTurnedBytes = 24 << 10;  // a copy within the L1 cache costs little
constexpr std::int64_t kMostStagedBytes = 32 << 20;
constexpr std::int64_t kWaveBytesPerThread = 512 << 10;  // within the L2 cache
// Nearest copies adjacent channels one by one if the output is planar. It must find them in the L1
// cache again.
constexpr int kMostRereadPoints = 128;
constexpr std::int64_t kMostLongBlockChannels = 4;  // with more, setting up a block hardly shows

// Stacks
constexpr std::int64_t kStackPoints = 2048;     // its last block, which is short, then costs little
constexpr std::int64_t kStackBytes = 24 << 10;  // of sums: within the L1 cache

// Tiles
constexpr std::int64_t kTileBytes = 512 << 10;  // within the L2 cache, beside the input
constexpr std::int64_t kRowPreference = 64;     // long rows make long runs of points
// A tile in which most cache lines get no term is mostly cleared, which is quicker in long pieces.
constexpr double kMostSparseDensity = 1.0 / 256;
constexpr std::int64_t kSparseTileBytes = 4 << 20;
constexpr std::int64_t kLeastStreamedBytes = 8 << 20;  // a smaller gradient stays in the L3 cache
constexpr std::int64_t kLeastStreamedLineBytes = 8 << 10;  // each line ends by waiting for memory
// Up to these sizes, misses of the L2 cache cost less than putting the points in order.
constexpr std::int64_t kMostWholeBytes = 1 << 20;
constexpr std::int64_t kMostScatteredWholeBytes = 4 << 20;

// Tasks. Their number must not follow the threads, since it fixes the order of the sums.
constexpr std::int64_t kEnoughImages = 8;
constexpr std::int64_t kWantedTasks = 16;
constexpr std::int64_t kLeastTaskCost = 8 * kTaskCost;  // a tile or a chunk costs more to set up

// Orders
// Shorter runs cost more to collect than their points do to sort. With many channels, a run must
// have more than a cache line of each.
constexpr double kLeastSortedJumps = 1.0 / 6;
constexpr double kLeastSortedJumpsOfManyChannels = 1.0 / 24;
// Forward is sorted only where most points would miss the caches at every row of taps.
constexpr double kLeastForwardJumps = 0.6;
constexpr std::int64_t kLeastForwardSortedBytes = 6 << 20;
constexpr std::int64_t kMostForwardSortedChannels = 4;  // more cost as much to copy as to sample
constexpr std::int64_t kBatchBytes = 128 << 20;
constexpr std::int64_t kRunBytes = 20;  // its bin, and the run before and after the sort

// Accumulators, by density: how many terms an element gets on average
constexpr double kMostDirectDensity = 0.25;  // below it, clearing costs more than adding
constexpr double kMostDirectDensityOfManyPlanes = 1.0 / 32;       // each plane is a miss of its own
constexpr double kMostFloat32Points = kMostTermsInFloat32 / 4.0;  // for each pixel
constexpr double kDensityPerChunk = 8;  // each chunk clears and merges a whole image

// For tests
constexpr std::int64_t kMiniatureTiles = 12;
constexpr std::int64_t kMiniatureBatchBlocks = 1;

// The greatest distance between two pixels of one channel of one item.
std::int64_t span_of(const Sampling& sampling, const Image& image) {
  std::int64_t span = 0;
  for (int axis = 0; axis < sampling.rank; ++axis)
    span += (sampling.extent[axis] - 1) * std::abs(image.stride[axis]);
  return span;
}

// Halves the longest side until a tile has at most that many pixels.
Tiling tiling_with(const Sampling& sampling, std::int64_t most_pixels) {
  const std::int64_t taps = sampling.taps_per_axis();
  Tiling tiling;
  for (PerAxis<std::int64_t> size = sampling.extent; size[0] * size[1] * size[2] > most_pixels;) {
    const auto halved = [&](int axis) {
      return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(size[axis] - 1)));
    };
    const auto length = [&](int axis) {
      return halved(axis) < taps ? 0 : size[axis] * (axis == 0 ? 1 : kRowPreference);
    };
    const int longest = std::ranges::max({2, 1, 0}, {}, length);
    if (length(longest) == 0) break;
    size[longest] = halved(longest);
    tiling.shift[longest] = std::countr_zero(static_cast<std::uint64_t>(size[longest]));
    tiling.count[longest] = (sampling.extent[longest] - taps) / size[longest] + 1;
  }
  return tiling;
}

class Chooser {
 public:
  Chooser(const Call& call, DType real, int threads, const ShareOfJumps& share_of_jumps,
          const StrategyProbe* probe)
      : call_(call),
        sampling_(call.sampling),
        real_(real),
        threads_(threads),
        share_of_jumps_(share_of_jumps),
        forced_(probe != nullptr ? probe->forced_on_cpu : std::nullopt),
        is_miniature_(probe != nullptr && probe->is_miniature),
        images_(call.input.array.batch),
        image_points_(sampling_.points * (sampling_.batch / images_)),
        item_bytes_(sampling_.pixels() * sampling_.channels * size_of(real)),
        density_(static_cast<double>(image_points_) * sampling_.corners() /
                 static_cast<double>(sampling_.pixels())) {}

  Schedule choose() {
    schedule_.slab_channels = static_cast<int>(
        std::min<std::int64_t>(sampling_.channels, is_miniature_ ? kGroupChannels : kSlabChannels));
    if (call_.reads_input()) schedule_.reader = choose_reader();
    if (call_.grad_input) {
      schedule_.accumulator = choose_accumulator();
      cut_gradient();
    } else {
      order_for_reading();
    }
    choose_blocks();
    if (schedule_.order == Order::given) {
      schedule_.tiling = {};
      choose_stack();
    } else {
      choose_batches();
    }
    choose_waves();
    return schedule_;
  }

 private:
  [[nodiscard]] bool copies_bits() const {
    return sampling_.mode == Mode::nearest || sampling_.mode == Mode::label;
  }

  [[nodiscard]] Reader choose_reader() const {
    if (copies_bits()) {
      const bool keeps_type = call_.values.dtype == call_.input.array.dtype;
      return sampling_.mode == Mode::nearest && keeps_type ? Reader::boxes : Reader::corners;
    }
    if (forced_ && can_read_with(forced_->reader)) return forced_->reader;
    const PointArray& array = call_.input.array;
    const bool is_as_staged = array.dtype == real_ && array.channel_stride == 1;
    const bool has_many_channels = sampling_.channels >= kLeastStagedChannels;
    if (has_many_channels && can_read_with(Reader::staged) && !is_as_staged &&
        density_ >= kLeastStagedDensity)
      return Reader::staged;
    const bool can_copy =
        !has_many_channels && can_read_with(Reader::planes) && density_ >= kLeastPlanesDensity;
    if (!can_read_with(Reader::boxes))
      return can_copy && !is_as_staged ? Reader::planes : Reader::corners;
    // Boxes are summed in the order of memory, which shows in the last bit.
    const BoxLayout layout(sampling_, call_.input);
    const bool is_turned = layout.first_axis != 0 || layout.is_flipped(0);
    return can_copy && is_turned && item_bytes_ <= kMostTurnedBytes ? Reader::planes
                                                                    : Reader::boxes;
  }

  [[nodiscard]] bool can_read_with(Reader reader) const {
    const std::int64_t shortest =
        *std::min_element(sampling_.extent.begin(), sampling_.extent.begin() + sampling_.rank);
    const int taps = sampling_.taps_per_axis();
    const bool has_boxes = sampling_.rank > 1 && sampling_.directions.empty() && shortest >= taps;
    const bool can_copy = item_bytes_ * (call_.sums_slopes() ? images_ : 1) <= kMostStagedBytes;
    const std::int64_t step = std::abs(BoxLayout(sampling_, call_.input).stride(0));
    switch (reader) {
      case Reader::boxes:
        return has_boxes && step >= 1 && step <= most_pixel_step(taps) &&
               has_box_reader(call_.input.array.dtype, real_, taps, !call_.is_forward());
      case Reader::corners: return true;
      case Reader::staged: return can_copy;
      case Reader::planes: return can_copy && has_boxes;
      case Reader::none: break;
    }
    return false;
  }

  [[nodiscard]] Accumulator choose_accumulator() const {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the caller has checked
    const Image& target = *call_.grad_input;
    // A tile that has to be done again in float64 cannot keep the sums of earlier batches.
    const bool can_add_directly =
        target.array.dtype == real_ && image_points_ <= kBatchBytes / point_bytes() &&
        (real_ == DType::float64 || span_of(sampling_, target) <= kMaxOffset32);
    const bool has_float32 = real_ == DType::float32;
    if (forced_ && (forced_->accumulator == Accumulator::float64 ||
                    (forced_->accumulator == Accumulator::float32 && has_float32) ||
                    (forced_->accumulator == Accumulator::direct && can_add_directly)))
      return forced_->accumulator;
    const bool has_many_planes =
        sampling_.channels >= kLeastStagedChannels && target.array.channel_stride != 1;
    if (can_add_directly &&
        density_ <= (has_many_planes ? kMostDirectDensityOfManyPlanes : kMostDirectDensity))
      return Accumulator::direct;
    return has_float32 && density_ <= kMostFloat32Points * sampling_.corners()
               ? Accumulator::float32
               : Accumulator::float64;
  }

  // Of one pixel's sums, in one slab.
  [[nodiscard]] std::int64_t sum_bytes() const {
    const DType type = schedule_.accumulator == Accumulator::float64 ? DType::float64 : real_;
    return std::int64_t{schedule_.width()} * size_of(type);
  }

  // The scratch for one point of a batch, in either order.
  [[nodiscard]] std::int64_t point_bytes() const {
    return kRunBytes +
           ((2 + std::ssize(sampling_.directions)) * sampling_.rank + sampling_.channels) *
               size_of(real_);
  }

  [[nodiscard]] bool can_sort() const { return !sampling_.is_warp() && !call_.sums_slopes(); }

  void cut_gradient() {
    const std::int64_t pixels = sampling_.pixels();
    const std::int64_t wholes = images_ * divide_up(sampling_.channels, schedule_.slab_channels);
    const auto cost = static_cast<std::int64_t>(
        (density_ + 1) * static_cast<double>(pixels * divide_up(schedule_.slab_channels, 4)));
    const std::int64_t tasks = std::clamp<std::int64_t>(cost / kLeastTaskCost, 1, kWantedTasks);
    // Whole images are summed side by side, but tiles one image at a time.
    const std::int64_t parts = wholes >= kEnoughImages ? 1 : tasks;
    const bool is_sparse =
        schedule_.accumulator == Accumulator::direct && density_ <= kMostSparseDensity;
    if (is_sparse && images_ * item_bytes_ >= kLeastStreamedBytes)
      schedule_.least_streamed = kLeastStreamedLineBytes / size_of(real_);
    const std::int64_t tile_bytes = is_sparse ? kSparseTileBytes : kTileBytes;
    const std::int64_t tile_pixels = is_miniature_
                                         ? pixels / kMiniatureTiles
                                         : std::min(tile_bytes / sum_bytes(), pixels / tasks);
    schedule_.tiling = tiling_with(sampling_, tile_pixels);

    const std::int64_t bytes = pixels * sum_bytes();
    const auto chunks =
        std::min(static_cast<std::int64_t>(density_ / kDensityPerChunk), divide_up(parts, wholes));
    if (forced_ && (forced_->order != Order::sorted || can_sort())) {
      schedule_.order = forced_->order;
    } else if (bytes <= kMostWholeBytes &&
               (parts == 1 || (2 * chunks >= divide_up(parts, wholes) && chunks > 1))) {
      schedule_.order = Order::given;
      if (parts > 1 && !forced_) schedule_.accumulator = Accumulator::float64;
    } else if (share_of_jumps_(schedule_.tiling) <
               (schedule_.width() > 4 ? kLeastSortedJumpsOfManyChannels : kLeastSortedJumps)) {
      schedule_.order = Order::runs;
    } else if (parts == 1 && bytes <= kMostScatteredWholeBytes) {
      schedule_.order = Order::given;
    } else {
      schedule_.order = can_sort() ? Order::sorted : Order::runs;
    }
    if (schedule_.order == Order::given && schedule_.accumulator == Accumulator::float64)
      schedule_.chunks = is_miniature_ ? 3 : std::max<std::int64_t>(chunks, 1);
  }

  void order_for_reading() {
    if (copies_bits() || !can_sort()) return;
    const std::int64_t pixels = sampling_.pixels();
    const std::int64_t pixel_bytes = sampling_.channels * call_.input.array.element_size;
    // Sorting saves nothing on a line that is read only once.
    const double reads_per_line =
        density_ / sampling_.taps_per_axis() * kCacheLine / call_.input.array.element_size;
    const bool may_pay = sampling_.rank > 1 && sampling_.channels <= kMostForwardSortedChannels &&
                         pixels * pixel_bytes >= kLeastForwardSortedBytes && reads_per_line >= 2;
    if (forced_ ? forced_->order != Order::sorted : !may_pay) return;
    // Each tile takes scratch, and a broadcast image can have far more of them than it has points.
    const std::int64_t tile_pixels = std::max(kTileBytes / pixel_bytes, pixels / image_points_);
    schedule_.tiling =
        tiling_with(sampling_, is_miniature_ ? pixels / kMiniatureTiles : tile_pixels);
    if (forced_ || share_of_jumps_(schedule_.tiling) >= kLeastForwardJumps)
      schedule_.order = Order::sorted;
  }

  void choose_blocks() {
    const PointArray& array = call_.input.array;
    const bool has_adjacent_channels = array.dtype == real_ && array.channel_stride == 1 &&
                                       sampling_.channels * size_of(real_) >= kLeastByPointBytes;
    schedule_.reads_by_point = schedule_.reader == Reader::staged ||
                               (schedule_.reader == Reader::corners && has_adjacent_channels);
    if (schedule_.reads_by_point || call_.grad_input) {
      schedule_.block_points = block_points_for(sampling_.channels, size_of(real_));
    } else if (copies_bits() && schedule_.reads_boxes() && std::abs(array.channel_stride) == 1 &&
               call_.values.channel_stride != 1 && sampling_.channels > kMaxPixelStep) {
      schedule_.block_points = kMostRereadPoints;
    } else if (schedule_.reads_boxes() && sampling_.channels <= kMostLongBlockChannels &&
               !call_.sums_slopes()) {
      schedule_.block_points = kLongBlockPoints;
    }
  }

  // An item that half fills a long block gains nothing from sharing it.
  void choose_stack() {
    if (sampling_.is_warp() || call_.sums_slopes() ||
        sampling_.points >= std::min(schedule_.block_points, kBlockPoints))
      return;
    std::int64_t stack = std::min(kStackPoints / sampling_.points, sampling_.batch);
    const auto keep_offsets_small = [&](const Image& image) {
      const std::int64_t room = std::max<std::int64_t>(kMaxOffset32 - span_of(sampling_, image), 0);
      stack =
          std::min(stack, room / std::max<std::int64_t>(std::abs(image.array.batch_stride), 1) + 1);
    };
    keep_offsets_small(call_.input);
    if (call_.grad_input) {
      keep_offsets_small(*call_.grad_input);
      stack = std::min(stack, kStackBytes / (sampling_.pixels() * sum_bytes()));
    } else if (schedule_.reads_copy()) {
      stack = std::min(stack, kWaveBytesPerThread / item_bytes_);
    }
    schedule_.stack = std::max<std::int64_t>(stack, 1);
  }

  void choose_batches() {
    const std::int64_t blocks =
        divide_up(sampling_.points, kBlockPoints) * (sampling_.batch / images_);
    // Each batch goes over the whole image, which must stay a small part of its work.
    const std::int64_t points = std::max(kBatchBytes, item_bytes_) /
                                (schedule_.order == Order::runs ? kRunBytes : point_bytes());
    std::int64_t most = is_miniature_ ? kMiniatureBatchBlocks
                                      : divide_up(std::min(points, kMaxOffset32), kBlockPoints);
    // Each batch rounds the gradient, which a narrower type cannot afford. Ranks have 32 bits.
    if (call_.grad_input &&
        (call_.grad_input->array.dtype != real_ || schedule_.accumulator == Accumulator::direct))
      most = kMaxOffset32 / kBlockPoints;
    schedule_.batch_blocks = divide_up(blocks, divide_up(blocks, std::max<std::int64_t>(most, 1)));
  }

  void choose_waves() {
    schedule_.wave_items = sampling_.batch;
    if (call_.shares_image() || call_.sums_slopes()) return;
    if (schedule_.order != Order::given) {
      schedule_.wave_items = 1;
    } else if (schedule_.reads_copy()) {
      const std::int64_t stack_bytes = schedule_.stack * item_bytes_;
      // Where a task has a whole item, each thread needs one.
      const std::int64_t least = call_.grad_input && schedule_.chunks == 1 ? threads_ : 1;
      const std::int64_t stacks = std::max(kWaveBytesPerThread * threads_ / stack_bytes, least);
      schedule_.wave_items = std::min(stacks * schedule_.stack, sampling_.batch);
    }
  }

  const Call& call_;
  const Sampling& sampling_;
  DType real_;
  int threads_;
  const ShareOfJumps& share_of_jumps_;
  std::optional<CpuStrategy> forced_;
  bool is_miniature_;
  std::int64_t images_;
  std::int64_t image_points_;  // that read one image
  std::int64_t item_bytes_;    // of one image, once staged
  double density_;
  Schedule schedule_;
};

}  // namespace

bool fits_float32(const Call& call) {
  const Sampling& sampling = call.sampling;
  return sampling.suits_float32() && span_of(sampling, call.input) <= kMaxOffset32 &&
         sampling.pixels() <= kMaxOffset32;
}

Schedule choose(const Call& call, DType real, int threads, const ShareOfJumps& share_of_jumps,
                const StrategyProbe* probe) {
  return Chooser(call, real, threads, share_of_jumps, probe).choose();
}

}  // namespace gridwarp::cpu
