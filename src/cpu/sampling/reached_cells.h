// Collects boxes of pixels, as their bounds in each cell of the image.
#pragma once

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "core/boundary.h"
#include "cpu/sampling/excerpt.h"

namespace gridwarp::cpu {

inline void widen(Interval& interval, const Interval& other) {
  interval = {std::min(interval.start, other.start), std::max(interval.stop, other.stop)};
}

class ReachedCells {
 public:
  ReachedCells(const Sampling& sampling, const Cuts& cuts) : sampling_(sampling), cuts_(cuts) {}

  void add(const Bounds& bounds) {
    std::ignore = all_pieces(bounds, [&](const Cell& cell, const Bounds& piece) {
      Bounds& known = found_.try_emplace(cell, piece).first->second;
      for (int axis = 0; axis < kMaxSpatialRank; ++axis) widen(known[axis], piece[axis]);
      return true;
    });
  }

  [[nodiscard]] bool has_each_cell_of(const Bounds& bounds) const {
    return all_pieces(
        bounds, [&](const Cell& cell, const Bounds& /*piece*/) { return found_.contains(cell); });
  }

  // How many cells an interval of pixels touches.
  [[nodiscard]] std::int64_t cells_in(int axis, const Interval& interval) const {
    return cell_at(axis, interval.stop - 1) - cell_at(axis, interval.start) + 1;
  }

  // Comes last. The boxes go on for `halo` pixels beyond those that were added.
  [[nodiscard]] std::vector<Bounds> finish(int halo) {
    if (halo > 0) {
      for (const auto& [cell, bounds] : std::map(found_)) add_halo(bounds, halo);
    }
    std::vector<Bounds> boxes;
    boxes.reserve(found_.size());
    for (const auto& [cell, bounds] : found_) boxes.push_back(bounds);
    return boxes;
  }

 private:
  using Cell = PerAxis<std::int64_t>;  // its index along each axis

  // Adds the bounds, made wider on the axes from kAxis on.
  template <int kAxis = 0>
  void add_halo(Bounds bounds, int halo) {
    if constexpr (kAxis == kMaxSpatialRank) {
      add(bounds);
    } else {
      const std::int64_t extent = sampling_.extent[kAxis];
      const Interval wider{bounds[kAxis].start - halo, bounds[kAxis].stop + halo};
      // A mirrored halo has no pixels that the part inside lacks.
      for (const std::int64_t shift : {std::int64_t{0}, extent, -extent}) {
        bounds[kAxis] = {std::max<std::int64_t>(wider.start + shift, 0),
                         std::min(wider.stop + shift, extent)};
        if (bounds[kAxis].start < bounds[kAxis].stop) add_halo<kAxis + 1>(bounds, halo);
        if (!joins_ends(sampling_.padding)) break;
      }
    }
  }

  // Calls visit(cell, the piece of the bounds in it) for as long as that returns true.
  template <int kAxis = 0, class Visit>
  [[nodiscard]] bool all_pieces(Bounds bounds, const Visit& visit, Cell cell = {}) const {
    if constexpr (kAxis == kMaxSpatialRank) {
      return visit(cell, bounds);
    } else {
      for (const std::int64_t stop = bounds[kAxis].stop; bounds[kAxis].start < stop;
           bounds[kAxis].start = bounds[kAxis].stop) {
        cell[kAxis] = cell_at(kAxis, bounds[kAxis].start);
        bounds[kAxis].stop = cell[kAxis] < std::ssize(cuts_[kAxis])
                                 ? std::min(stop, cuts_[kAxis][cell[kAxis]])
                                 : stop;
        if (!all_pieces<kAxis + 1>(bounds, visit, cell)) return false;
      }
      return true;
    }
  }

  [[nodiscard]] std::int64_t cell_at(int axis, std::int64_t pixel) const {
    return std::ranges::upper_bound(cuts_[axis], pixel) - cuts_[axis].begin();
  }

  const Sampling& sampling_;
  const Cuts& cuts_;
  std::map<Cell, Bounds> found_;
};

}  // namespace gridwarp::cpu
