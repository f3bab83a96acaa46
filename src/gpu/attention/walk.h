// How a team of lanes goes through the samples of one query and head. Each lane takes a pack of
// adjacent channels at a time, and works out the geometry for itself.
#pragma once

#include <algorithm>
#include <bit>
#include <functional>

#include "core/attention.h"
#include "core/attention_geometry.h"
#include "core/lane.h"
#include "gpu/sampling/arrays.h"
#include "gpu/warp.h"
#include "gpu/write_values.h"

namespace gridwarp::GRIDWARP_GPU {

// With rows along x, and heads along y.
inline Strided strided_features(const Attention& attention, const FeatureArray& array,
                                std::int64_t rows) {
  return {array.data,
          array.dtype,
          {rows, attention.heads, 1, attention.channels, attention.batch},
          {array.row_stride, array.head_stride, 0, array.channel_stride, array.item_stride}};
}

struct Features : FeatureArray {
  Features() = default;
  explicit Features(const Strided& array)
      : FeatureArray{{array.data, array.dtype, array.stride[kItemAxis], array.stride[0],
                      array.stride[1]},
                     array.stride[kChannelAxis]},
        is_packed(has_packs(array)) {}

  // `count` channels are left from `offset` on. Those beyond them are read as 0.
  template <class T, class Real>
  GRIDWARP_DEVICE void read(std::int64_t offset, std::int64_t count,
                            Real (&values)[kPackWidth]) const {
    const T* const first = reinterpret_cast<const T*>(data) + offset;
    Pack<T, kPackWidth> pack{};
    if (is_packed) pack = read_only_pack<kPackWidth>(first);
    GRIDWARP_UNROLL
    for (int k = 0; k < kPackWidth; ++k) {
      if (!is_packed && k < count) pack.at[k] = read_only(first + k * channel_stride);
      values[k] = to_real<Real>(pack.at[k]);
    }
  }

  bool is_packed = false;
};

// The usual few levels travel among a kernel's arguments, and more are written to scratch.
class Levels {
 public:
  Levels(Queue& queue, std::span<const Level> levels) : count_(std::ssize(levels)) {
    if (count_ <= kMostInline) {
      std::ranges::copy(levels, inline_);
      return;
    }
    auto* const memory = queue.take<Level>(count_);
    write_values(queue, memory, levels, std::identity());
    in_memory_ = memory;
  }

  [[nodiscard]] GRIDWARP_DEVICE std::int64_t count() const { return count_; }
  GRIDWARP_DEVICE Level operator[](std::int64_t index) const {
    if (count_ <= kMostInline) return inline_[index];
    return in_memory_[index];
  }

 private:
  static constexpr int kMostInline = 8;

  Level inline_[kMostInline]{};
  const Level* in_memory_ = nullptr;
  std::int64_t count_;
};

template <class Real>
struct Team {
  IndexFor<Real> item;
  IndexFor<Real> query;
  IndexFor<Real> head;
  int lane;
  bool is_active;  // one beyond the last repeats the first, and must write nothing
};

template <class Real, int kRank>
struct Sample {
  using Box = geometry::LinearBox<Lane<Real>, kRank>;
  static constexpr int kCorners = Box::kCorners;
  static constexpr int kOutside = -1;

  std::int64_t level;
  std::int64_t number;
  Real weight;
  Box box;
  Real extent[kRank];
  IndexFor<Real> pixel[kCorners];
};

template <class Real>
class Walk {
 public:
  using Index = IndexFor<Real>;

  Walk(Queue& queue, const Attention& attention)
      : levels_(queue, attention.levels),
        value_(strided_features(attention, attention.value, attention.pixels)),
        locations_(attention.locations),
        weights_(attention.weights),
        heads_(attention.heads),
        queries_(attention.queries),
        teams_(attention.batch * attention.queries * attention.heads),
        channels_(attention.channels),
        float64_(attention.float64) {
    const auto packs = std::clamp<std::int64_t>(divide_up(channels_, kPackWidth), 1, kLargestTeam);
    lane_bits_ = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(packs) - 1));
  }

  [[nodiscard]] std::int64_t threads() const { return teams_ << lane_bits_; }
  [[nodiscard]] GRIDWARP_DEVICE int lanes() const { return 1 << lane_bits_; }
  [[nodiscard]] GRIDWARP_DEVICE std::int64_t channels() const { return channels_; }

  [[nodiscard]] GRIDWARP_DEVICE Team<Real> team_of(const Thread& thread) const {
    const std::int64_t number = thread.overall() >> lane_bits_;
    Team<Real> team{static_cast<Index>(number < teams_ ? number : 0), 0, 0,
                    thread.index & (lanes() - 1), number < teams_};
    team.head = heads_.split(team.item);
    team.query = queries_.split(team.item);
    return team;
  }

  // Calls visit(first channel) for each of a lane's packs.
  template <class Visit>
  GRIDWARP_DEVICE void for_each_pack(const Team<Real>& team, const Visit& visit) const {
    GRIDWARP_NO_UNROLL
    for (std::int64_t channel = team.lane * kPackWidth; channel < channels_;
         channel += kPackWidth << lane_bits_) {
      visit(channel);
    }
  }

  // Calls visit(index of the level, level, number of the sample, its weight).
  template <class Visit>
  GRIDWARP_DEVICE void for_each_weight(const Team<Real>& team, const Visit& visit) const {
    const std::int64_t start = weights_.offset_of(team.item, team.query, team.head);
    GRIDWARP_NO_UNROLL
    for (std::int64_t index = 0; index < levels_.count(); ++index) {
      const Level level = levels_[index];
      GRIDWARP_NO_UNROLL
      for (std::int64_t number = level.first_sample; number < level.first_sample + level.samples;
           ++number) {
        const SampleArray& weights = reread(weights_);
        visit(
            index, level, number,
            load<Real, false>(weights.data, weights.dtype, start + weights.step_to(index, number)));
      }
    }
  }

  template <int kRank, class Visit>
  GRIDWARP_DEVICE void for_each_sample(const Team<Real>& team, const Visit& visit) const {
    const std::int64_t start = locations_.offset_of(team.item, team.query, team.head);
    for_each_weight(team, [&](std::int64_t index, const Level& level, std::int64_t number,
                              Real weight) GRIDWARP_INLINE_LAMBDA {
      Sample<Real, kRank> sample{index, number, weight, {}, {}, {}};
      const Walk& walk = reread(*this);
      walk.locate(level, start + walk.locations_.step_to(index, number), sample);
      visit(sample);
    });
  }

  // Reads one pack at each corner, as pixels[channel][corner]. A corner outside gives 0.
  template <int kRank>
  GRIDWARP_DEVICE void read_corners(const Team<Real>& team, const Sample<Real, kRank>& sample,
                                    std::int64_t channel,
                                    Real (&pixels)[kPackWidth][1 << kRank]) const {
    const std::int64_t start =
        value_.offset_of(team.item, 0, team.head) + channel * value_.channel_stride;
    with_type<Real, false>(value_.dtype, [&](auto type) GRIDWARP_INLINE_LAMBDA {
      GRIDWARP_UNROLL
      for (int corner = 0; corner < sample.kCorners; ++corner) {
        Real values[kPackWidth] = {};
        if (sample.pixel[corner] != sample.kOutside) {
          value_.read<decltype(type)>(start + sample.pixel[corner] * value_.row_stride,
                                      channels_ - channel, values);
        }
        GRIDWARP_UNROLL
        for (int k = 0; k < kPackWidth; ++k) pixels[k][corner] = values[k];
      }
    });
  }

 private:
  template <int kRank>
  GRIDWARP_DEVICE void locate(const Level& level, std::int64_t offset,
                              Sample<Real, kRank>& sample) const {
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const Real extent = sample.extent[axis] =
          static_cast<Real>(static_cast<Index>(level.extent[axis]));
      const Real location = load<Real, false>(locations_.data, locations_.dtype,
                                              offset + axis * locations_.axis_stride);
      // Arrays that are too large for 32 bits run in float64, and their positions do not.
      const Real position = sizeof(Real) == 4 || float64_
                                ? geometry::position_of_location<Lane<Real>>(location, extent)
                                : geometry::position_of_location<Lane<float>>(
                                      static_cast<float>(location), static_cast<float>(extent));
      sample.box.place(axis, position, extent);
    }
    GRIDWARP_UNROLL
    for (int corner = 0; corner < sample.kCorners; ++corner) {
      Index pixel = 0;
      bool is_inside = true;
      GRIDWARP_UNROLL
      for (int axis = kRank - 1; axis >= 0; --axis) {
        const Real tap = sample.box.taps[axis].pixel[(corner >> axis) & 1];
        is_inside = is_inside && tap >= 0 && tap < sample.extent[axis];
        pixel = is_inside ? pixel * static_cast<Index>(level.extent[axis]) + static_cast<Index>(tap)
                          : 0;
      }
      sample.pixel[corner] =
          is_inside ? static_cast<Index>(level.first_pixel) + pixel : sample.kOutside;
    }
  }

  Levels levels_;
  Features value_;
  SampleArray locations_;
  SampleArray weights_;
  Divisor<Index> heads_;
  Divisor<Index> queries_;
  std::int64_t teams_;
  std::int64_t channels_;
  int lane_bits_ = 0;
  bool float64_;
};

}  // namespace gridwarp::GRIDWARP_GPU
