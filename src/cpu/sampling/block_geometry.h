// Runs the geometry kernels on one block of points. Each worker has one.
#pragma once

#include <algorithm>
#include <array>

#include "cpu/kernels.h"
#include "cpu/sampling/excerpt.h"

namespace gridwarp::cpu {

inline Window whole_image(const Sampling& sampling, const Image& image) {
  return {.size = sampling.extent, .stride = image.stride, .item_stride = image.array.batch_stride};
}

template <class Real>
class BlockGeometry {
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

  // Finds the taps, without their weights.
  const Taps<Real>& locate(const Sampling& sampling, const KernelsFor<Real>& kernels,
                           const Window& window, std::int64_t item, const PointSet& points,
                           Edges edges = Edges::located) {
    find_positions(sampling, kernels, item, points);
    find_item_offsets(sampling.points, window.item_stride, points.runs[0]);
    expect_points(sampling, item, {points.runs[0].first + points.count, points.count});
    kernels.geometry.locate(sampling, window, positions_, edges, taps_);
    return taps_;
  }

  Cells<Real> find_cells(const Sampling& sampling, const KernelsFor<Real>& kernels,
                         const Window& window, std::int64_t item, const PointSet& points) {
    return {sampling, window, positions_,
            locate(sampling, kernels, window, item, points, Edges::only_marked)};
  }

  const Taps<Real>& locate_and_weigh(const Sampling& sampling, const KernelsFor<Real>& kernels,
                                     const Window& window, std::int64_t item,
                                     const PointSet& points) {
    locate(sampling, kernels, window, item, points);
    kernels.geometry.weigh(sampling, read_directions(sampling, kernels, item, points), taps_);
    return taps_;
  }

  Directions<Real> read_directions(const Sampling& sampling, const KernelsFor<Real>& kernels,
                                   std::int64_t item, const PointSet& points) {
    std::size_t count = 0;
    for (const PointArray& direction : sampling.directions) {
      directions_[count] = kernels.rows.read({direction, item, 0, sampling.rank}, points,
                                             direction_buffers_[count].rows());
      ++count;
    }
    return {directions_.data(), count};
  }

  // Says which coordinates the movers are to prefetch. They need not exist.
  void expect_points(const Sampling& sampling, std::int64_t item, const Run& run) {
    const PointArray& array = sampling.coordinates;
    const std::int64_t step = array.points.inner_stride();
    // Interleaved coordinates are one stretch of memory, which is cut into as many rows.
    const std::int64_t row_stride = step == 1 ? array.channel_stride : run.count;
    for (int axis = 0; axis < sampling.rank; ++axis) {
      taps_.next_coordinates[axis] = reinterpret_cast<std::uintptr_t>(array.at(item, 0)) +
                                     (run.first * step + axis * row_stride) * array.element_size;
    }
  }

 private:
  void find_item_offsets(std::int64_t item_points, std::int64_t item_stride, const Run& run) {
    positions_.has_later_items = run.first + run.count > item_points;
    if (!positions_.has_later_items) return;
    Offset<Real>* const offsets = positions_.item_offset;
    std::int64_t offset = 0;
    for (std::int64_t first = -run.first; first < run.count; first += item_points) {
      std::fill(offsets + std::max<std::int64_t>(first, 0),
                offsets + std::min<std::int64_t>(first + item_points, run.count),
                static_cast<Offset<Real>>(offset));
      offset += item_stride;
    }
    std::fill(offsets + run.count, offsets + kBlockPoints, 0);
  }

  Taps<Real> taps_;
  Positions<Real> positions_;
  RowBuffer<Real, kMaxSpatialRank> coordinates_;
  std::array<RowBuffer<Real, kMaxSpatialRank>, kMaxDirections> direction_buffers_;
  std::array<Rows<Real>, kMaxDirections> directions_;
};

}  // namespace gridwarp::cpu
