// The ways in which a back end can run a call.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gridwarp {

// For CUDA and ROCm. docs/gpu.md says which calls each one serves.
enum class Strategy : std::uint8_t {
  // Sampling
  general,   // any call at all
  points,    // a thread takes all channels of its points, and adds straight to the gradient
  tile,      // the same, but a block first sums its part of the gradient in shared memory
  channels,  // several threads share the channels of a point
  staged,    // the same, on channels-last copies in scratch
  // Bags
  whole,   // one launch, in which a block shares out any long segment that it has
  pieces,  // a launch beforehand reduces the pieces of long segments
};

inline constexpr std::array<std::string_view, 7> kStrategyNames{
    "general", "points", "tile", "channels", "staged", "whole", "pieces"};

constexpr std::string_view name_of(Strategy strategy) {
  return kStrategyNames.at(static_cast<std::size_t>(strategy));
}

// For sampling on the CPU. docs/architecture.md says which calls each choice serves.
struct CpuStrategy {
  // In which the points are taken.
  enum class Order : std::uint8_t {
    given,
    runs,    // tile by tile, as runs of consecutive points that stay where they are
    sorted,  // tile by tile, on sorted copies of the arrays that have points
  };
  // Of the input.
  enum class Reader : std::uint8_t {
    none,
    boxes,    // loads each row of taps in one piece
    corners,  // loads each corner, with a channel in each lane where channels are adjacent
    staged,   // the same, from a channels-last copy
    planes,   // boxes, from a planar copy
  };
  // Of the input's gradient.
  enum class Accumulator : std::uint8_t {
    none,
    direct,  // the gradient itself
    float32,
    float64,
  };

  bool operator==(const CpuStrategy&) const = default;

  [[nodiscard]] bool reads_boxes() const {
    return reader == Reader::boxes || reader == Reader::planes;
  }
  [[nodiscard]] bool reads_copy() const {
    return reader == Reader::staged || reader == Reader::planes;
  }

  Order order = Order::given;
  Reader reader = Reader::none;
  Accumulator accumulator = Accumulator::none;
};

inline std::string name_of(const CpuStrategy& strategy) {
  constexpr std::array kOrders{"given", "runs", "sorted"};
  constexpr std::array kReaders{"none", "boxes", "corners", "staged", "planes"};
  constexpr std::array kAccumulators{"none", "direct", "float32", "float64"};
  return std::string("order=") + kOrders.at(static_cast<std::size_t>(strategy.order)) +
         " reader=" + kReaders.at(static_cast<std::size_t>(strategy.reader)) +
         " accumulator=" + kAccumulators.at(static_cast<std::size_t>(strategy.accumulator));
}

// Lets a test or a benchmark force a strategy, and see which have run.
struct StrategyProbe {
  void note(Strategy strategy) { ran |= 1U << static_cast<int>(strategy); }
  [[nodiscard]] bool has_run(Strategy strategy) const {
    return ((ran >> static_cast<int>(strategy)) & 1) != 0;
  }

  std::optional<Strategy> forced{};  // a call that it cannot serve takes the usual one
  unsigned ran = 0;

  // Each of its choices holds for the calls that it can serve.
  std::optional<CpuStrategy> forced_on_cpu{};
  bool is_miniature = false;  // tiles and batches are tiny, so that a small call has several
  std::vector<CpuStrategy> ran_on_cpu{};
};

}  // namespace gridwarp
