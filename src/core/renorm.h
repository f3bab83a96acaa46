// max_norm, for one row of a table.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/element.h"

namespace gridwarp {

template <class T>
GRIDWARP_PORTABLE double norm_of(const T* row, std::int64_t stride, std::int64_t columns,
                                 double p) {
  const auto fold = [&](double result, const auto& add) {
    for (std::int64_t column = 0; column < columns; ++column) {
      result = add(result, std::fabs(widen<double>(row[column * stride])));
    }
    return result;
  };
  if (p == 2) return std::sqrt(fold(0, [](double sum, double size) { return sum + size * size; }));
  if (p == 1) return fold(0, [](double sum, double size) { return sum + size; });
  if (p == 0) return fold(0, [](double count, double size) { return count + (size != 0 ? 1 : 0); });
  if (std::isinf(p)) {
    return fold(p > 0 ? 0 : -p, [p](double best, double size) {
      return std::isnan(size) || (p > 0 ? size > best : size < best) ? size : best;
    });
  }
  return std::pow(fold(0, [p](double sum, double size) { return sum + std::pow(size, p); }), 1 / p);
}

template <class T>
GRIDWARP_PORTABLE void renorm_row(T* row, std::int64_t stride, std::int64_t columns,
                                  double max_norm, double p) {
  constexpr double kMargin = 1e-7;  // as in PyTorch
  const double norm = norm_of(row, stride, columns, p);
  if (!(norm > max_norm)) return;
  const double scale = max_norm / (norm + kMargin);
  for (std::int64_t column = 0; column < columns; ++column) {
    row[column * stride] = narrow<T>(widen<double>(row[column * stride]) * scale);
  }
}

}  // namespace gridwarp
