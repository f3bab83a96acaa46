// Bounds the pixels that a matrix reads, without a visit to each point. The positions of a box of
// points lie between those of its corners, so the points are halved into boxes that reach few
// cells.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/geometry.h"
#include "core/lane.h"
#include "cpu/sampling/reached_cells.h"

namespace gridwarp::cpu {
namespace {

// This many halvings leave boxes whose bounds are little larger than what they read.
constexpr int kHalvings = 8;
// Beyond this, the rounding of a position can be more than the slack that is allowed for it.
constexpr double kFarthestBounded = 0x1p40;

struct Positions1D {
  double least = std::numeric_limits<double>::infinity();
  double greatest = -std::numeric_limits<double>::infinity();
};

template <int kRank, class Filter>
class MatrixReach {
 public:
  MatrixReach(const Sampling& sampling, const Projection<kRank>& matrix, int halo,
              ReachedCells& cells)
      : sampling_(sampling), matrix_(matrix), halo_(halo), cells_(cells) {}

  // Returns false if the corners cannot be trusted.
  bool add_all() {
    Bounds points{{{0, 1}, {0, 1}, {0, 1}}};
    for (int axis = 0; axis < kRank; ++axis) {
      const std::int64_t origin = sampling_.point_origin[axis];
      points[axis] = {origin, origin + sampling_.point_extent[axis]};
    }
    if (!is_well_conditioned(points)) return false;
    add(points, 0);
    return true;
  }

 private:
  using Point = double[kRank];
  using Stretches = std::vector<Interval>;

  template <class Visit>
  static void for_each_corner(const Bounds& points, const Visit& visit) {
    for (int corner = 0; corner < 1 << kRank; ++corner) {
      Point point;
      for (int axis = 0; axis < kRank; ++axis) {
        point[axis] = static_cast<double>((corner >> axis & 1) != 0 ? points[axis].stop - 1
                                                                    : points[axis].start);
      }
      visit(point);
    }
  }

  // The divisor must keep its sign and stay clear of 0, and no sum may have huge terms.
  [[nodiscard]] bool is_well_conditioned(const Bounds& points) const {
    const auto size_of_terms = [&](int row) {
      double size = std::abs(matrix_.entries[row][kRank]);
      for (int axis = 0; axis < kRank; ++axis)
        size += std::abs(matrix_.entries[row][axis]) * static_cast<double>(points[axis].stop);
      return size;
    };
    bool is_well = true;
    double sign = 0;
    for_each_corner(points, [&](const Point& point) {
      const double divisor = matrix_.row_times(kRank, point);
      if (sign == 0) sign = std::copysign(1.0, divisor);
      is_well = is_well && std::isnormal(divisor) && divisor * sign > 1e-6 * size_of_terms(kRank);
      for (int row = 0; row < kRank; ++row)
        is_well = is_well && size_of_terms(row) < kFarthestBounded * divisor * sign;
    });
    return is_well;
  }

  // The pixels of the taps, on an axis that goes on beyond the image.
  [[nodiscard]] Interval taps_of(const Bounds& points, int axis) const {
    Positions1D positions;
    for_each_corner(points, [&](const Point& point) {
      const double position = matrix_.row_times(axis, point) / matrix_.row_times(kRank, point);
      positions = {std::min(positions.least, position), std::max(positions.greatest, position)};
    });
    // Whole numbers are exact, and a shift by them should not depend on the chunk before.
    const bool is_exact =
        !matrix_.is_projective && std::ranges::all_of(matrix_.entries[axis], [](double entry) {
          return entry == std::floor(entry);
        });
    const auto slack = [&](double at) { return is_exact ? 0 : 1e-3 + 1e-8 * std::abs(at); };
    const auto pixel = [](double at) { return static_cast<std::int64_t>(std::floor(at)); };
    // An odd number of taps goes by the nearest pixel, and not the one below.
    const double rounding = Filter::kTaps % 2 * 0.5;
    return {pixel(positions.least - slack(positions.least)) - Filter::kLeadingTaps,
            pixel(positions.greatest + slack(positions.greatest) + rounding) -
                Filter::kLeadingTaps + Filter::kTaps};
  }

  // The stretches of the image that the boundary rule makes of them.
  [[nodiscard]] Stretches stretches_of(Interval taps, int axis) const {
    const std::int64_t extent = sampling_.extent[axis];
    const Padding padding = sampling_.padding;
    if (taps.start >= 0 && taps.stop <= extent) return {taps};
    const bool has_outside = has_fill(padding) || sampling_.cutoff != Cutoff::none;
    if (has_outside && (taps.stop + halo_ <= 0 || taps.start - halo_ >= extent)) return {};
    // A position that is folded into the image reads its neighbour there, if only with weight 0.
    const int spare = folds<Filter>(padding) ? 1 : 0;
    const auto inside = [&](std::int64_t first, std::int64_t last) {
      const auto clamped = [&](std::int64_t at) {
        return std::clamp<std::int64_t>(at, 0, extent - 1);
      };
      return Interval{clamped(clamped(first) - spare), clamped(clamped(last) + spare) + 1};
    };
    if (!is_periodic(padding)) return {inside(taps.start, taps.stop - 1)};

    const geometry::Axis<Lane<double>> rule{static_cast<double>(extent), padding};
    const auto period = static_cast<std::int64_t>(geometry::period_of(rule));
    const auto turn = static_cast<std::int64_t>(geometry::turn_of(rule));
    if (taps.stop - taps.start >= period) return {{0, extent}};
    Stretches stretches;
    while (taps.start < taps.stop) {
      const std::int64_t phase = (taps.start % period + period) % period;
      const std::int64_t last =
          std::min(phase + taps.stop - taps.start, phase < extent ? extent : period) - 1;
      stretches.push_back(phase < extent ? inside(phase, last) : inside(turn - last, turn - phase));
      taps.start += last + 1 - phase;
    }
    return stretches;
  }

  void add(const Bounds& points, int halvings) {
    PerAxis<Stretches> stretches{{{{0, 1}}, {{0, 1}}, {{0, 1}}}};
    PerAxis<double> cells_per_pixel{};
    double cells = 1;
    double count = 1;
    bool is_folded = false;
    for (int axis = 0; axis < kRank; ++axis) {
      const Interval taps = taps_of(points, axis);
      stretches[axis] = stretches_of(taps, axis);
      if (stretches[axis].empty()) return;
      double own = 0;
      for (const Interval& stretch : stretches[axis])
        own += static_cast<double>(cells_.cells_in(axis, stretch));
      cells *= own;
      cells_per_pixel[axis] = own / static_cast<double>(taps.stop - taps.start);
      count *= static_cast<double>(points[axis].stop - points[axis].start);
      is_folded = is_folded || stretches[axis].front() != taps;
    }
    // Points that are far apart skip cells, and are halved until they do not.
    if (count > 1 && (cells > count || (halvings < kHalvings && (cells > 1 || is_folded)))) {
      const int axis = widest_axis(points, cells_per_pixel);
      Bounds half = points;
      half[axis].stop = (points[axis].start + points[axis].stop) / 2;
      add(half, halvings + 1);
      half[axis] = {half[axis].stop, points[axis].stop};
      add(half, halvings + 1);
      return;
    }
    for (const Interval& z : stretches[2]) {
      for (const Interval& y : stretches[1]) {
        for (const Interval& x : stretches[0]) cells_.add({x, y, z});
      }
    }
  }

  // The axis of the points along which their positions cross the most cells.
  [[nodiscard]] int widest_axis(const Bounds& points,
                                const PerAxis<double>& cells_per_pixel) const {
    PerAxis<double> crossed{-1, -1, -1};
    Point first;
    for (int axis = 0; axis < kRank; ++axis) first[axis] = static_cast<double>(points[axis].start);
    for (int axis = 0; axis < kRank; ++axis) {
      if (points[axis].stop - points[axis].start == 1) continue;
      Point last;
      std::ranges::copy(first, last);
      last[axis] = static_cast<double>(points[axis].stop - 1);
      crossed[axis] = 0;
      for (int row = 0; row < kRank; ++row) {
        crossed[axis] += cells_per_pixel[row] *
                         std::abs(matrix_.row_times(row, last) / matrix_.row_times(kRank, last) -
                                  matrix_.row_times(row, first) / matrix_.row_times(kRank, first));
      }
    }
    return static_cast<int>(std::ranges::max_element(crossed) - crossed.begin());
  }

  const Sampling& sampling_;
  Projection<kRank> matrix_;
  int halo_;
  ReachedCells& cells_;
};

}  // namespace

std::optional<std::vector<Bounds>> bound_reach(const Sampling& sampling, int halo,
                                               const Cuts& cuts) {
  if (sampling.source != Origin::index || sampling.points == 0) return std::nullopt;
  ReachedCells cells(sampling, cuts);
  const auto add_items = [&]<int kRank, class Filter>(Filter /*filter*/) {
    for (std::int64_t item = 0; item < sampling.coordinates.batch; ++item) {
      Projection<kRank> matrix{};
      for (int axis = 0; axis <= kRank; ++axis) matrix.entries[axis][axis] = 1;
      if (sampling.matrix) matrix = {*sampling.matrix, item};
      if (!MatrixReach<kRank, Filter>(sampling, matrix, halo, cells).add_all()) return false;
    }
    return true;
  };
  const bool is_bounded = visit_filter(sampling.mode, [&](auto filter) {
    return sampling.rank == 1   ? add_items.template operator()<1>(filter)
           : sampling.rank == 2 ? add_items.template operator()<2>(filter)
                                : add_items.template operator()<3>(filter);
  });
  if (!is_bounded) return std::nullopt;
  return cells.finish(halo);
}

}  // namespace gridwarp::cpu
