// The ways in which CUDA and ROCm can run a call. docs/gpu.md says which calls each one serves.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace gridwarp {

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

// Lets a test or a benchmark force a strategy, and see which have run.
struct StrategyProbe {
  void note(Strategy strategy) { ran |= 1U << static_cast<int>(strategy); }
  [[nodiscard]] bool has_run(Strategy strategy) const {
    return ((ran >> static_cast<int>(strategy)) & 1) != 0;
  }

  std::optional<Strategy> forced{};  // a call that it cannot serve takes the usual one
  unsigned ran = 0;
};

}  // namespace gridwarp
