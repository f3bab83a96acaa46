// max_norm, for one row of a table.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/element.h"

namespace gridwarp {

// The arithmetic is in `Real`, and sums are in `Wide`.
template <class T, class Real = double, class Wide = Real>
struct TableRow {
  GRIDWARP_PORTABLE void renorm(Real max_norm, Real p) const {
    constexpr auto kMargin = static_cast<Real>(1e-7);  // as in PyTorch
    const Real unit = unit_for(p);
    const Real norm = norm_in(unit, p);
    if (!(norm * unit > max_norm)) return;
    const Real scale = max_norm / (norm + kMargin / unit);
    const Real factor = scale / unit;
    const bool underflows = factor < std::numeric_limits<Real>::min();
    for (std::int64_t column = 0; column < columns; ++column) {
      first[column * stride] =
          narrow<T>(underflows ? value(column) / unit * scale : value(column) * factor);
    }
  }

  // Powers soon leave the range of `Real`, so sizes count in units of the dominant one. The common
  // norms in float64 are spared that pass, since they overflow only above 1e154.
  [[nodiscard]] GRIDWARP_PORTABLE Real unit_for(Real p) const {
    if (p == 0 || (std::is_same_v<Real, double> && (p == 1 || p == 2))) return 1;
    const Real size = dominant_size(p);
    return size > 0 && std::isfinite(size) ? size : 1;
  }

  // The greatest, or for a negative power the least.
  [[nodiscard]] GRIDWARP_PORTABLE Real dominant_size(Real p) const {
    Real best = p > 0 ? 0 : std::numeric_limits<Real>::infinity();
    for (std::int64_t column = 0; column < columns; ++column) {
      const Real size = std::fabs(value(column));
      if (std::isnan(size) || (p > 0 ? size > best : size < best)) best = size;
    }
    return best;
  }

  [[nodiscard]] GRIDWARP_PORTABLE Real norm_in(Real unit, Real p) const {
    const auto sum_of = [&](const auto& term) {
      Wide sum = 0;
      for (std::int64_t column = 0; column < columns; ++column)
        sum += term(std::fabs(value(column)) / unit);
      return static_cast<Real>(sum);
    };
    if (p == 2) return std::sqrt(sum_of([](Real size) { return size * size; }));
    if (p == 1) return sum_of([](Real size) { return size; });
    if (p == 0) return sum_of([](Real size) { return static_cast<Real>(size != 0); });
    if (std::isinf(p)) return dominant_size(p) / unit;
    return std::pow(sum_of([p](Real size) { return std::pow(size, p); }), 1 / p);
  }

  [[nodiscard]] GRIDWARP_PORTABLE Real value(std::int64_t column) const {
    return widen<Real>(first[column * stride]);
  }

  T* first;
  std::int64_t stride;
  std::int64_t columns;
};

}  // namespace gridwarp
