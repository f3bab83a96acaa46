// Runs the geometry kernels on one block of points. Each worker has one.
#pragma once

#include <array>

#include "cpu/kernels.h"

namespace gridwarp::cpu {

inline Window whole_image(const Sampling& sampling, const Image& image) {
  return {.size = sampling.extent, .stride = image.stride};
}

template <class Real>
class BlockGeometry {
 public:
  const Positions<Real>& find_positions(const Sampling& sampling, const KernelsFor<Real>& kernels,
                                        std::int64_t item, const PointSet& points) {
    const Rows<Real> coordinates = kernels.rows.read({sampling.coordinates, item, 0, sampling.rank},
                                                     points, coordinates_.rows());
    kernels.geometry.positions(sampling, coordinates, points.count, positions_);
    return positions_;
  }

  // Finds the taps, without their weights.
  const Taps<Real>& locate(const Sampling& sampling, const KernelsFor<Real>& kernels,
                           const Window& window, std::int64_t item, const PointSet& points) {
    kernels.geometry.locate(sampling, window, find_positions(sampling, kernels, item, points),
                            taps_);
    return taps_;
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

 private:
  Taps<Real> taps_;
  Positions<Real> positions_;
  RowBuffer<Real, kMaxSpatialRank> coordinates_;
  std::array<RowBuffer<Real, kMaxSpatialRank>, kMaxDirections> direction_buffers_;
  std::array<Rows<Real>, kMaxDirections> directions_;
};

}  // namespace gridwarp::cpu
