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
  const Positions<Real>& find_positions(const Sampling& sampling, const KernelsFor<Real>& kernels,
                                        std::int64_t item, const PointSet& points) {
    Rows<Real> coordinates{};
    if (sampling.source != Origin::index) {
      coordinates = kernels.rows.read({sampling.coordinates, item, 0, sampling.rank}, points,
                                      coordinates_.rows());
    }
    kernels.geometry.positions(sampling, coordinates, item, points, positions_);
    if (sampling.excerpt != nullptr) move_into_excerpt(sampling, kernels, positions_);
    return positions_;
  }

  Block<Real> locate(const Call& call, const KernelsFor<Real>& kernels, std::int64_t item, const PointSet& points) {
    const Sampling& sampling = call.sampling;
    kernels.geometry.locate(sampling, find_positions(sampling, kernels, item, points), taps_);
    find_later_items(sampling.points, points.runs[0]);
    std::size_t count = 0;
    for (const PointArray& direction : call.directions) {
      directions_[count] =
          kernels.rows.read({direction, item, 0, sampling.rank}, points, direction_buffers_[count].rows());
      ++count;
    }
    return {sampling, taps_, {directions_.data(), count}, upcoming(sampling, item, points)};
  }

  // For a block from locate().
  const Offset<Real>* find_bins(const Block<Real>& block, const KernelsFor<Real>& kernels, const Tiling& tiling) {
    kernels.geometry.find_bins(block, tiling, bins_);
    return bins_;
  }

 private:
  // The coordinates that follow these. They need not exist.
  static PerAxis<std::uintptr_t> upcoming(const Sampling& sampling, std::int64_t item, const PointSet& points) {
    const PointArray& array = sampling.coordinates;
    // With none to fetch, any memory that is in the cache will do.
    auto start = reinterpret_cast<std::uintptr_t>(&sampling);
    if (array.data == nullptr) return {start, start, start};
    const std::int64_t step = array.points.inner_stride();
    start = reinterpret_cast<std::uintptr_t>(array.at(item, 0)) +
            (points.runs.back().first + points.runs.back().count) * step * array.element_size;
    // Interleaved coordinates are one stretch of memory, which is cut into as many rows.
    const std::int64_t row_bytes = (step == 1 ? array.channel_stride : points.count) * array.element_size;
    return {start, start + std::min(1, sampling.rank - 1) * row_bytes, start + (sampling.rank - 1) * row_bytes};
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
  Positions<Real> positions_;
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
  RowBuffer<Real, kMaxSpatialRank> slopes;
};

}  // namespace gridwarp::cpu
