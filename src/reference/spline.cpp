#include "reference/spline.h"

#include <array>
#include <cmath>
#include <numbers>

namespace gridwarp::reference {
namespace {

using Impulse = std::array<double, 56>;

// Sampling a spline at the whole positions is a convolution, so in the spectrum it is a product.
Impulse by_fourier_series(int degree) {
  constexpr int kPeriod = 256;
  const auto wave = [](int frequency, int pixel) {
    return std::cos(2 * std::numbers::pi_v<long double> * (frequency * pixel % kPeriod) / kPeriod);
  };
  std::array<long double, kPeriod> spectrum{};
  for (int frequency = 0; frequency < kPeriod; ++frequency) {
    for (int pixel = -degree; pixel <= degree; ++pixel)
      spectrum[frequency] += b_spline(degree, pixel, 0) * wave(frequency, pixel);
  }
  Impulse impulse{};
  for (int pixel = 0; pixel < std::ssize(impulse); ++pixel) {
    long double sum = 0;
    for (int frequency = 0; frequency < kPeriod; ++frequency)
      sum += wave(frequency, pixel) / spectrum[frequency];
    impulse[pixel] = static_cast<double>(sum / kPeriod);
  }
  return impulse;
}

}  // namespace

double b_spline(int degree, double x, int order) {  // NOLINT(misc-no-recursion)
  if (degree == 0) return order == 0 && x >= -0.5 && x < 0.5 ? 1 : 0;
  if (order > 0)
    return b_spline(degree - 1, x + 0.5, order - 1) - b_spline(degree - 1, x - 0.5, order - 1);
  const double half = (degree + 1) / 2.0;  // de Boor's recursion
  return ((half + x) * b_spline(degree - 1, x + 0.5, 0) +
          (half - x) * b_spline(degree - 1, x - 0.5, 0)) /
         degree;
}

std::span<const double> impulse_coefficients(int degree) {
  static const std::array kByDegree{by_fourier_series(2), by_fourier_series(3),
                                    by_fourier_series(4), by_fourier_series(5)};
  return kByDegree.at(degree - 2);
}

}  // namespace gridwarp::reference
