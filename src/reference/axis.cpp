#include "reference/axis.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <stdexcept>

#include "reference/spline.h"

namespace gridwarp::reference {
namespace {

template <class Real>
double position_of(double coordinate, double n, bool align_corners) {
  const Real x = static_cast<Real>(coordinate);
  if (align_corners) return (x + 1) * static_cast<Real>((n - 1) / 2);
  return (x + 1) * static_cast<Real>(n / 2) - static_cast<Real>(0.5);
}

// Bounces a position between two walls. `direction` is negated if it ends up reversed.
double bounce(double position, double low, double high, double& direction) {
  if (low == high) return low;
  const double period = 2 * (high - low);
  const double near = position - period * std::round((position - low) / period);
  if (near >= low) return near;
  direction = -direction;
  return 2 * low - near;
}

double fold(double position, double n, Padding padding, double& direction) {
  if (padding == Padding::reflection) position = bounce(position, -0.5, n - 0.5, direction);
  if (padding == Padding::mirror) position = bounce(position, 0, n - 1, direction);
  return std::clamp(position, 0.0, n - 1);
}

std::int64_t bound(double tap, double n, Padding padding) {
  double unused = 0;
  if (padding == Padding::wrap) {
    tap = std::fmod(std::fmod(tap, n) + n, n);
  } else if (padding != Padding::zeros) {
    tap = fold(tap, n, padding, unused);
  }
  return tap >= 0 && tap < n ? static_cast<std::int64_t>(tap) : kOutside;
}

// c[0] + c[1] x + c[2] x^2 + c[3] x^3, differentiated `order` times.
double polynomial(std::array<double, 4> c, double x, int order) {
  for (; order > 0; --order) c = {c[1], 2 * c[2], 3 * c[3], 0};
  return c[0] + x * (c[1] + x * (c[2] + x * c[3]));
}

// The error of a weight does not shrink with the weight, as in 1 - fraction.
double least_size(int order) { return 0.25 * (1 + order); }

}  // namespace

AxisSample::AxisSample(double coordinate, std::int64_t extent, const GridSampleOptions& options,
                       Units units, const PixelRules& rules)
    : mode(options.mode == Mode::label ? Mode::linear : options.mode) {
  const auto n = static_cast<double>(extent);
  Padding padding = options.padding;
  if (padding == Padding::reflection && options.align_corners) padding = Padding::mirror;
  double position = units == Units::grid_float64
                        ? position_of<double>(coordinate, n, options.align_corners)
                        : position_of<float>(coordinate, n, options.align_corners);
  gain = (options.align_corners ? n - 1 : n) / 2;
  if (units == Units::pixels) {
    position = coordinate;
    gain = 1;
  }
  const bool bounds_nearest_tap = units == Units::pixels && mode == Mode::nearest;

  if (rules.cutoff == Cutoff::center) is_cut_off = !(position >= 0 && position <= n - 1);
  if (rules.cutoff == Cutoff::edge) is_cut_off = !(position >= -0.5 && position < n - 0.5);
  // A tap of weight 0 must not bring in a fill value that is not finite.
  const auto is_finite = [](double fill) { return std::isfinite(fill); };
  const bool has_finite_fill = options.channel_fill.empty()
                                   ? is_finite(options.fill)
                                   : std::ranges::all_of(options.channel_fill, is_finite);
  const bool avoids_fill = units == Units::pixels && padding == Padding::zeros && !has_finite_fill;

  if (!std::isfinite(position)) {
    const bool periodic = padding != Padding::zeros && padding != Padding::border;
    const double far_outside = position > 0 ? n + 100 : -100;
    position = periodic ? 0 : far_outside;
    gain = 0;
  }
  if (mode >= Mode::spline2) {
    weigh_spline(position, n, padding, rules.prefilter, avoids_fill);
    return;
  }
  if (padding == Padding::border && (position < -1 || position >= n)) gain = 0;
  if (!bounds_nearest_tap && mode != Mode::cubic && padding != Padding::zeros &&
      padding != Padding::wrap) {
    position = fold(position, n, padding, gain);
    if (position == 0 || position == n - 1) gain = 0;
    padding = Padding::zeros;  // only a tap of weight zero can still be outside
  }

  const double whole = std::floor(position);
  fraction = position - whole;
  std::vector<double> taps;
  if (mode == Mode::nearest)
    taps = {bounds_nearest_tap ? std::floor(position + 0.5) : std::nearbyint(position)};
  if (mode == Mode::linear) taps = {whole, whole + 1};
  if (mode == Mode::cubic) taps = {whole - 1, whole, whole + 1, whole + 2};
  if (taps.empty()) throw std::logic_error("the reference does not have this mode");
  if (avoids_fill && fraction == 0) {
    for (double& tap : taps) tap = tap < 0 || tap >= n ? whole : tap;
  }
  for (const double tap : taps) pixels.push_back(bound(tap, n, padding));
}

// Each coefficient is itself a weighted sum of the endless array that the boundary rule makes. So
// a spline with its prefilter is one long filter, whose taps on one pixel are added up here.
void AxisSample::weigh_spline(double position, double n, Padding padding, bool prefilter,
                              bool avoids_fill) {
  constexpr std::array kUnfiltered{1.0};
  const int degree = 2 + static_cast<int>(mode) - static_cast<int>(Mode::spline2);
  const std::span<const double> impulse = prefilter ? impulse_coefficients(degree) : kUnfiltered;
  const double whole = std::floor(position);
  const double first = std::floor(position - whole - (degree - 1) / 2.0);
  std::map<std::int64_t, Derivatives> by_pixel;
  for (int tap = 0; tap <= degree; ++tap) {
    const double distance = position - whole - (first + tap);
    std::array<double, Derivatives().size()> values{};
    for (int order = 0; order < std::ssize(values); ++order)
      values[order] = b_spline(degree, distance, order);
    for (auto step = 1 - std::ssize(impulse); step < std::ssize(impulse); ++step) {
      std::int64_t pixel = bound(whole + first + tap + static_cast<double>(step), n, padding);
      if (pixel == kOutside && avoids_fill && !prefilter && values[0] == 0)
        pixel = bound(whole + first + tap - std::ceil(degree / 2.0), n, padding);
      Derivatives& sums = by_pixel[pixel];
      for (int order = 0; order < std::ssize(values); ++order) {
        const double part = impulse[std::abs(step)];
        sums[order].value += values[order] * part;
        sums[order].size += (std::abs(values[order]) + least_size(order)) * std::abs(part);
      }
    }
  }
  for (auto& [pixel, sums] : by_pixel) {
    // A back end leaves out what is below a rounding error, however far off the pixel is.
    for (int order = 0; order < std::ssize(sums) && prefilter; ++order)
      sums[order].size += least_size(order);
    pixels.push_back(pixel);
    spline_weights_.push_back(sums);
  }
  // The weights of the pixels beyond the impulse are below 1e-20, but not 0.
  for (std::int64_t pixel = 0; prefilter && static_cast<double>(pixel) < n; ++pixel) {
    if (by_pixel.contains(pixel)) continue;
    pixels.push_back(pixel);
    spline_weights_.emplace_back().fill({0, 0x1p-10});
  }
}

double AxisSample::size_of_weight(std::size_t tap, int order) const {
  if (!spline_weights_.empty()) return spline_weights_[tap].at(order).size;
  return std::abs(weight(tap, order)) + least_size(order);
}

double AxisSample::weight(std::size_t tap, int order) const {
  if (!spline_weights_.empty()) return spline_weights_[tap].at(order).value;
  if (mode == Mode::nearest) return polynomial({1, 0, 0, 0}, fraction, order);
  if (mode == Mode::linear) {
    return tap == 0 ? polynomial({1, -1, 0, 0}, fraction, order)
                    : polynomial({0, 1, 0, 0}, fraction, order);
  }
  // Keys' kernel has one polynomial for distances d up to 1, and one in d - 1 beyond that.
  constexpr double kA = -0.75;
  constexpr std::array<double, 4> kNear{1, 0, -(kA + 3), kA + 2};
  constexpr std::array<double, 4> kFar{0, kA, -2 * kA, kA};
  const auto& lobe = tap == 1 || tap == 2 ? kNear : kFar;
  return tap < 2 ? polynomial(lobe, fraction, order)
                 : std::pow(-1, order) * polynomial(lobe, 1 - fraction, order);
}

}  // namespace gridwarp::reference
