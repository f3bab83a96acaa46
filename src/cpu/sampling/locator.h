// Runs the geometry kernels on one block of points. Each worker has one.
#pragma once

#include <algorithm>
#include <array>

#include "cpu/kernels.h"
#include "cpu/sampling/call.h"
#include "cpu/sampling/excerpt.h"

namespace gridwarp::cpu {

template <class Real>
class Locator {
 public:
  // For the pixel functions.
  const Positions<Real>& find_positions(const Sampling& sampling, const KernelsFor<Real>& kernels,
                                        std::int64_t item, const PointSet& points) {
    kernels.geometry.positions(sampling, read_coordinates(sampling, kernels, item, points), item,
                               points, taps_);
    if (sampling.excerpt != nullptr) move_into_excerpt(sampling, taps_);
    for (int axis = 0; axis < sampling.rank && sampling.margin != 0; ++axis) {
      const auto margin = static_cast<Real>(sampling.margin);
      for (Real& whole : std::span(taps_.whole[axis], points.count)) whole += margin;
    }
    return taps_;
  }

  Block<Real> locate(const Call& call, const KernelsFor<Real>& kernels, std::int64_t item,
                     const PointSet& points,
                     const std::optional<BoxRequest<Real>>& request = std::nullopt) {
    const Sampling& sampling = call.sampling;
    find_later_items(sampling.points, points.runs[0]);
    const bool is_adjusted = adjusts_positions(sampling);
    if (is_adjusted) find_positions(sampling, kernels, item, points);
    const Coordinates<Real> coordinates =
        is_adjusted ? Coordinates<Real>{} : read_coordinates(sampling, kernels, item, points);
    kernels.geometry.locate(sampling, coordinates, item, points, taps_,
                            request ? &*request : nullptr);
    std::size_t count = 0;
    for (const PointArray& direction : call.directions()) {
      directions_[count] = kernels.rows.read({direction, item, 0, sampling.rank}, points,
                                             direction_buffers_[count].rows());
      ++count;
    }
    return {sampling, taps_, {directions_.data(), count}};
  }

  // For a block from locate().
  const Offset<Real>* find_bins(const Block<Real>& block, const KernelsFor<Real>& kernels,
                                const Tiling& tiling) {
    kernels.geometry.find_bins(block, tiling, bins_);
    return bins_;
  }

 private:
  Coordinates<Real> read_coordinates(const Sampling& sampling, const KernelsFor<Real>& kernels,
                                     std::int64_t item, const PointSet& points) {
    if (sampling.source == Origin::index) return {};
    const Slice slice{sampling.coordinates, item, 0, sampling.rank};
    if (sampling.rank > 1 && !sampling.matrix && std::abs(slice.array.channel_stride) == 1) {
      const Rows<Real> own = rows_for<Real>(slice, points, kernels.rows.lanes, {}, sampling.rank);
      if (own.data != nullptr) return {own, true};
    }
    return {kernels.rows.read(slice, points, coordinates_.rows()), false};
  }

  void find_later_items(std::int64_t item_points, const Run& run) {
    taps_.has_later_items = run.first + run.count > item_points;
    if (!taps_.has_later_items) return;
    auto item = static_cast<Offset<Real>>(run.first / item_points);
    Offset<Real>* to = taps_.later_items;
    for (std::int64_t point = run.first, end = run.first + run.count; point < end; ++item) {
      const std::int64_t count = std::min((item + 1) * item_points, end) - point;
      to = std::fill_n(to, count, item);
      point += count;
    }
    std::fill_n(to, Corners<Real>::kLanes, 0);
  }

  Taps<Real> taps_;
  RowBuffer<Real, kMaxSpatialRank> coordinates_;
  std::array<RowBuffer<Real, kMaxSpatialRank>, kMaxDirections> direction_buffers_;
  alignas(kCacheLine) Row<Offset<Real>> bins_;
  std::array<Rows<Real>, kMaxDirections> directions_;
};

// The scratch of one thread.
template <class Real>
struct Worker {
  Locator<Real> locator;
  Boxes<Real> boxes;
  RowBuffer<Real, kGroupChannels> values;
  ByPointBuffer<Real> values_by_point;
  RowBuffer<Real, kMaxSpatialRank> slopes;
  RowBuffer<Real, kMaxSpatialRank> later_slopes;  // of one slice after the first
};

}  // namespace gridwarp::cpu
