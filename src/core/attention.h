// A checked call of deformable attention, in the form that back ends take.
//
// A *sample* is one point of one level. Each query and head has the same number of them, and they
// are numbered through the levels in turn.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "core/portable.h"
#include "core/sampling.h"

namespace gridwarp {

struct Level {
  [[nodiscard]] std::int64_t pixels() const { return extent[0] * extent[1] * extent[2]; }

  std::int64_t extent[kMaxSpatialRank];  // from x
  std::int64_t first_pixel;
  std::int64_t first_sample;
  std::int64_t samples;
};

// The part that all the arrays have. A row is a pixel of the value, or else a query.
struct HeadArray {
  [[nodiscard]] GRIDWARP_PORTABLE std::int64_t offset_of(std::int64_t item, std::int64_t row,
                                                         std::int64_t head) const {
    return item * item_stride + row * row_stride + head * head_stride;
  }

  std::byte* data = nullptr;
  DType dtype = DType::float32;
  std::int64_t item_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t head_stride = 0;
};

// The value, the output, or a gradient of either.
struct FeatureArray : HeadArray {
  std::int64_t channel_stride = 0;
};

// The locations, the weights, or a gradient of either.
struct SampleArray : HeadArray {
  [[nodiscard]] GRIDWARP_PORTABLE std::int64_t step_to(std::int64_t level,
                                                       std::int64_t sample) const {
    return level * level_gap + sample * sample_stride;
  }

  std::int64_t sample_stride = 0;
  std::int64_t level_gap = 0;  // 0 if the samples are evenly spaced through all levels
  std::int64_t axis_stride = 0;
};

// No result that a back end is asked for is empty.
struct Attention {
  [[nodiscard]] int corners() const { return power(Linear::kTaps, rank); }

  int rank = 0;
  std::int64_t batch = 0;
  std::int64_t pixels = 0;
  std::int64_t queries = 0;
  std::int64_t heads = 0;
  std::int64_t channels = 0;
  std::int64_t samples = 0;
  std::span<const Level> levels{};
  bool float64 = false;  // the precision of positions, and the least precision of sums

  FeatureArray value{};
  SampleArray locations{};
  SampleArray weights{};
};

struct AttentionBackward {
  [[nodiscard]] bool needs_dots() const { return grad_locations || grad_weights; }

  FeatureArray upstream{};
  std::optional<FeatureArray> grad_value{};
  std::optional<SampleArray> grad_locations{};
  std::optional<SampleArray> grad_weights{};
};

}  // namespace gridwarp
