// Which pixels a call reads, as their bounds in each cell of the image.
#include <algorithm>
#include <limits>

#include "core/geometry.h"
#include "core/lane.h"
#include "cpu/sampling/blocks.h"
#include "cpu/sampling/locator.h"
#include "cpu/sampling/reached_cells.h"

namespace gridwarp::cpu {
namespace {

template <class Real, class Filter>
class ReachFinder {
 public:
  ReachFinder(const Sampling& sampling, int halo, ReachedCells& cells)
      : sampling_(sampling), halo_(halo), cells_(cells) {}

  void add(const Positions<Real>& positions) {
    // NaN has no order, and reads the same pixels as minus infinity.
    static constexpr Real kLowest = -std::numeric_limits<Real>::infinity();
    for (int axis = 0; axis < sampling_.rank; ++axis) {
      std::ranges::transform(std::span(positions.whole[axis], positions.points), pixels_[axis],
                             [](Real whole) { return whole > kLowest ? whole : kLowest; });
    }
    add_range(positions, 0, positions.points);
  }

 private:
  static constexpr int kTaps = Filter::kTaps;
  static constexpr int kCarry = Filter::kIsSpline ? kTaps % 2 : 0;  // see geometry::centred()

  // Halves a range of points until it is clear of the boundary, and every cell of its bounds is
  // sure to be read. So the cells are exact, and the bounds within them may be larger than need
  // be.
  void add_range(const Positions<Real>& positions, int first, int end) {
    Bounds bounds{{{0, 1}, {0, 1}, {0, 1}}};
    bool is_inside = true;
    bool reads_each_cell = true;
    for (int axis = 0; axis < sampling_.rank; ++axis) {
      const auto [lowest, highest] = extremes(pixels_[axis] + first, end - first);
      const double start = static_cast<double>(lowest) - Filter::kLeadingTaps;
      const double stop = static_cast<double>(highest) - Filter::kLeadingTaps + kTaps + kCarry;
      const auto extent = static_cast<double>(sampling_.extent[axis]);
      const bool has_outside = has_fill(sampling_.padding) || sampling_.cutoff != Cutoff::none;
      if (has_outside && (stop + halo_ <= 0 || start - halo_ >= extent)) return;
      is_inside = is_inside && start >= 0 && stop <= extent;
      if (!is_inside) continue;
      bounds[axis] = {static_cast<std::int64_t>(start), static_cast<std::int64_t>(stop)};
      reads_each_cell =
          reads_each_cell && (lowest == highest || cells_.cells_in(axis, bounds[axis]) == 1);
    }
    if (is_inside && (reads_each_cell || cells_.has_each_cell_of(bounds)))
      return cells_.add(bounds);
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
      const auto extent = static_cast<double>(sampling_.extent[axis]);
      const auto taps = geometry::axis_taps<Exact, Filter>(
          {pixels_[axis][point], positions.fraction[axis][point]},
          // Taps outside have a part of the pixels at the edge, by way of the halo.
          {extent, halo_ > 0 && has_fill(sampling_.padding) ? Padding::border : sampling_.padding});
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
        for (const Interval& x : std::span(runs[0]).first(counts[0])) cells_.add({x, y, z});
      }
    }
  }

  const Sampling& sampling_;
  int halo_;
  ReachedCells& cells_;
  alignas(kCacheLine) Real pixels_[kMaxSpatialRank][kBlockPoints];
};

template <class Real, class Filter>
std::vector<Bounds> reach_with(const Sampling& sampling, int halo, const Cuts& cuts,
                               const Machine& machine) {
  const KernelsFor<Real>& kernels = machine.kernels.in<Real>();
  const Scratch<Locator<Real>> locator(1);
  ReachedCells cells(sampling, cuts);
  ReachFinder<Real, Filter> found(sampling, halo, cells);
  for (std::int64_t item = 0; item < sampling.coordinates.batch; ++item) {
    for_each_block(0, sampling.points, kBlockPoints, [&](const Run& run) {
      found.add(locator[0].find_positions(sampling, kernels, item, only(run)));
    });
  }
  return cells.finish(halo);
}

}  // namespace

std::vector<Bounds> find_reach(const Sampling& sampling, int halo, const Cuts& cuts,
                               const Machine& machine) {
  return visit_filter(sampling.mode, [&]<class Filter>(Filter) {
    return sampling.suits_float32() ? reach_with<float, Filter>(sampling, halo, cuts, machine)
                                    : reach_with<double, Filter>(sampling, halo, cuts, machine);
  });
}

}  // namespace gridwarp::cpu
