#include "cpu/sampling/excerpt.h"

#include <algorithm>
#include <cmath>

#include "core/geometry.h"
#include "core/lane.h"

namespace gridwarp::cpu {
namespace {

using OneDouble = Lane<double>;

std::size_t interval_at(std::span<const Interval> kept, double pixel) {
  const auto is_before = [&](const Interval& interval) {
    return static_cast<double>(interval.stop) <= pixel;
  };
  return std::partition_point(kept.begin(), kept.end() - 1, is_before) - kept.begin();
}

// The pixel of the excerpt's own endless axis that has the same taps as a finite one of the
// image's.
double moved(const Sampling& sampling, int axis, double pixel) {
  const Excerpt& excerpt = *sampling.excerpt;
  const geometry::Axis<OneDouble> whole{static_cast<double>(sampling.whole_extent[axis]),
                                        sampling.padding};
  const geometry::Axis<OneDouble> own{
      static_cast<double>(sampling.extent[axis] - std::int64_t{2} * sampling.margin),
      sampling.padding};
  const auto inside = [&](double at) {
    return at - static_cast<double>(excerpt.dropped[axis][interval_at(excerpt.kept[axis], at)]);
  };
  if (!is_periodic(whole.padding)) {
    if (pixel < 0) return pixel;
    return pixel < whole.extent ? inside(pixel) : pixel - whole.extent + own.extent;
  }
  const double phase = geometry::modulo<OneDouble>(pixel, geometry::period_of(whole));
  return phase < whole.extent ? inside(phase)
                              : geometry::turn_of(own) - inside(geometry::turn_of(whole) - phase);
}

}  // namespace

template <class Real>
void move_into_excerpt(const Sampling& sampling, Positions<Real>& positions) {
  for (int axis = 0; axis < sampling.rank; ++axis) {
    const std::span<Real> wholes(positions.whole[axis], positions.points);
    const std::span<const Interval> kept = sampling.excerpt->kept[axis];
    const std::size_t likely = interval_at(kept, wholes[0]);
    const auto start = static_cast<Real>(kept[likely].start);
    const auto stop = static_cast<Real>(kept[likely].stop);
    const auto dropped = static_cast<Real>(sampling.excerpt->dropped[axis][likely]);
    const auto is_likely = [&](Real whole) { return whole >= start && whole < stop; };
    int others = 0;
    for (const Real whole : wholes) others += is_likely(whole) ? 0 : 1;
    for (Real& whole : wholes) {
      whole = others == 0 || is_likely(whole) || !std::isfinite(whole)
                  ? whole - dropped
                  : static_cast<Real>(moved(sampling, axis, whole));
    }
  }
}

template void move_into_excerpt(const Sampling&, Positions<float>&);
template void move_into_excerpt(const Sampling&, Positions<double>&);

}  // namespace gridwarp::cpu
