// Which pixels a call reads.
#include <algorithm>
#include <map>
#include <tuple>

#include "core/geometry.h"
#include "core/lane.h"
#include "cpu/sampling/block_geometry.h"
#include "cpu/sampling/blocks.h"
#include "cpu/sampling/excerpt.h"

namespace gridwarp::cpu {
namespace {

using Box = PerAxis<Interval>;
using Cell = PerAxis<std::int64_t>;

template <class Real, class Filter>
class Survey {
 public:
  Survey(const Sampling& sampling, const PerAxis<std::span<const std::int64_t>>& cuts)
      : sampling_(sampling), cuts_(cuts) {}

  void add(const Positions<Real>& positions, const KernelsFor<Real>& kernels) {
    for (int axis = 0; axis < sampling_.rank; ++axis)
      kernels.geometry.whole_pixels(positions, axis, pixels_[axis]);
    add_range(positions, 0, positions.points);
  }

  [[nodiscard]] std::vector<Box> boxes() const {
    std::vector<Box> found;
    found.reserve(boxes_.size());
    for (const auto& [cell, box] : boxes_) found.push_back(box);
    return found;
  }

 private:
  static constexpr int kTaps = Filter::kTaps;

  // Halves a range of points until it is clear of the boundary, and every cell of its box is sure
  // to be read. So the cells are exact, and the boxes within them may be larger than need be.
  void add_range(const Positions<Real>& positions, int first, int end) {
    Box box{{{0, 1}, {0, 1}, {0, 1}}};
    bool is_inside = true;
    bool reads_each_cell = true;
    for (int axis = 0; axis < sampling_.rank; ++axis) {
      const auto [lowest, highest] = extremes(pixels_[axis] + first, end - first);
      const double start = static_cast<double>(lowest) - Filter::kLeadingTaps;
      const double stop = static_cast<double>(highest) - Filter::kLeadingTaps + kTaps;
      const auto extent = static_cast<double>(sampling_.extent[axis]);
      if (has_fill(sampling_.padding) && (stop <= 0 || start >= extent)) return;
      is_inside = is_inside && start >= 0 && stop <= extent;
      if (!is_inside) continue;
      box[axis] = {static_cast<std::int64_t>(start), static_cast<std::int64_t>(stop)};
      reads_each_cell =
          reads_each_cell && (lowest == highest ||
                              cell_at(axis, box[axis].start) == cell_at(axis, box[axis].stop - 1));
    }
    if (is_inside && (reads_each_cell || has_known_cells(box))) return add_box(box);
    if (end - first == 1) return add_point(positions, first);
    add_range(positions, first, (first + end) / 2);
    add_range(positions, (first + end) / 2, end);
  }

  // Several at a time, so that no comparison waits for the one before.
  static std::pair<Real, Real> extremes(const Real* values, int count) {
    constexpr int kAtOnce = 8;
    if (count < 2 * kAtOnce)
      return {*std::min_element(values, values + count), *std::max_element(values, values + count)};
    std::array<Real, kAtOnce> lowest;
    std::copy_n(values + count - kAtOnce, kAtOnce, lowest.begin());
    std::array<Real, kAtOnce> highest = lowest;
    for (int first = 0; first + kAtOnce < count; first += kAtOnce) {
      for (int lane = 0; lane < kAtOnce; ++lane) {
        const Real value = values[first + lane];
        lowest[lane] = value < lowest[lane] ? value : lowest[lane];
        highest[lane] = value > highest[lane] ? value : highest[lane];
      }
    }
    return {std::ranges::min(lowest), std::ranges::max(highest)};
  }

  void add_point(const Positions<Real>& positions, int point) {
    using Exact = Lane<double>;
    PerAxis<std::array<Interval, kTaps>> runs{{{{{0, 1}}}, {{{0, 1}}}, {{{0, 1}}}}};
    PerAxis<int> counts{1, 1, 1};
    for (int axis = 0; axis < sampling_.rank; ++axis) {
      const Real along = positions.along[axis][point];
      const auto extent = static_cast<double>(sampling_.extent[axis]);
      const auto taps = geometry::axis_taps<Exact, Filter>(
          {pixels_[axis][point], static_cast<double>(along) - std::floor(along)},
          {extent, sampling_.padding});
      int& count = counts[axis] = 0;
      for (const double tap : taps.pixel) {
        if (tap < 0 || tap >= extent) continue;
        const auto pixel = static_cast<std::int64_t>(tap);
        if (count == 0 || pixel < runs[axis][count - 1].start - 1 ||
            pixel > runs[axis][count - 1].stop)
          runs[axis][count++] = {pixel, pixel + 1};
        widen(runs[axis][count - 1], {pixel, pixel + 1});
      }
    }
    for (const Interval& z : std::span(runs[2]).first(counts[2])) {
      for (const Interval& y : std::span(runs[1]).first(counts[1])) {
        for (const Interval& x : std::span(runs[0]).first(counts[0])) add_box({x, y, z});
      }
    }
  }

  void add_box(const Box& box) {
    std::ignore = all_pieces(box, [&](const Cell& cell, const Box& piece) {
      Box& known = boxes_.try_emplace(cell, piece).first->second;
      for (int axis = 0; axis < kMaxSpatialRank; ++axis) widen(known[axis], piece[axis]);
      return true;
    });
  }

  [[nodiscard]] bool has_known_cells(const Box& box) const {
    return all_pieces(
        box, [&](const Cell& cell, const Box& /*piece*/) { return boxes_.contains(cell); });
  }

  // Calls visit(cell, the box's piece of it) for as long as that returns true.
  template <int kAxis = 0, class Visit>
  [[nodiscard]] bool all_pieces(Box box, const Visit& visit, Cell cell = {}) const {
    if constexpr (kAxis == kMaxSpatialRank) {
      return visit(cell, box);
    } else {
      for (const std::int64_t stop = box[kAxis].stop; box[kAxis].start < stop;
           box[kAxis].start = box[kAxis].stop) {
        cell[kAxis] = cell_at(kAxis, box[kAxis].start);
        box[kAxis].stop = cell[kAxis] < std::ssize(cuts_[kAxis])
                              ? std::min(stop, cuts_[kAxis][cell[kAxis]])
                              : stop;
        if (!all_pieces<kAxis + 1>(box, visit, cell)) return false;
      }
      return true;
    }
  }

  static void widen(Interval& interval, const Interval& other) {
    interval = {std::min(interval.start, other.start), std::max(interval.stop, other.stop)};
  }

  [[nodiscard]] std::int64_t cell_at(int axis, std::int64_t pixel) const {
    return std::ranges::upper_bound(cuts_[axis], pixel) - cuts_[axis].begin();
  }

  const Sampling& sampling_;
  const PerAxis<std::span<const std::int64_t>>& cuts_;
  alignas(kCacheLine) Real pixels_[kMaxSpatialRank][kBlockPoints];
  std::map<Cell, Box> boxes_;
};

template <class Real, class Filter>
std::vector<Box> survey(const Sampling& sampling,
                        const PerAxis<std::span<const std::int64_t>>& cuts,
                        const Machine& machine) {
  const KernelsFor<Real>& kernels = machine.kernels.in<Real>();
  const Scratch<BlockGeometry<Real>> geometry(1);
  Survey<Real, Filter> found(sampling, cuts);
  for (std::int64_t item = 0; item < sampling.coordinates.batch; ++item) {
    for_each_block(0, sampling.points, kBlockPoints, [&](const Run& run) {
      found.add(geometry[0].find_positions(sampling, kernels, item, only(run)), kernels);
    });
  }
  return found.boxes();
}

}  // namespace

std::vector<Box> find_reach(const Sampling& sampling,
                            const PerAxis<std::span<const std::int64_t>>& cuts,
                            const Machine& machine) {
  return visit_filter(sampling.mode, [&]<class Filter>(Filter) {
    return sampling.suits_float32() ? survey<float, Filter>(sampling, cuts, machine)
                                    : survey<double, Filter>(sampling, cuts, machine);
  });
}

}  // namespace gridwarp::cpu
