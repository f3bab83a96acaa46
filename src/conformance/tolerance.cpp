#include "conformance/tolerance.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <sstream>

#include "core/element.h"

namespace gridwarp::conformance {
namespace {

// Roundings on the way to one term: a few for the weight of each axis, and the products.
constexpr double kRoundingsPerTerm = 16;

double smallest_positive(DType dtype) {
  if (dtype == DType::float16) return 0x1p-24;
  if (dtype == DType::bfloat16) return 0x1p-133;
  return dtype == DType::float32 ? 0x1p-149 : 0x1p-1074;
}

double saturated(double value, DType dtype) {
  visit_any(dtype, [&](auto type) {
    using Limits = std::numeric_limits<decltype(type)>;
    if constexpr (Limits::is_integer) {
      value = std::clamp<double>(value, Limits::lowest(), static_cast<double>(Limits::max()));
    }
  });
  return value;
}

}  // namespace

double unit_roundoff(DType dtype) {
  if (dtype == DType::float16) return 0x1p-11;
  if (dtype == DType::bfloat16) return 0x1p-8;
  return dtype == DType::float32 ? 0x1p-24 : 0x1p-53;
}

DType sum_type(DType first, DType second) {
  return first == DType::float64 || second == DType::float64 ? DType::float64 : DType::float32;
}

double fixed_point_step(std::int64_t points, double largest, DType summed) {
  const auto count = static_cast<double>(points);
  return largest * count * 0x1p-58 * (summed == DType::float64 ? count * 0x1p-55 : 1);
}

Expected::Expected(const reference::Sums& sums, DType stored, DType summed, double step)
    : value(sums.value), tolerance(sums.value.shape) {
  for (std::size_t index = 0; index < value.values.size(); ++index) {
    double& exact = value.values[index];
    exact = saturated(exact, stored);
    const double summing = unit_roundoff(summed) * sums.magnitude.values[index] *
                               (kRoundingsPerTerm + std::sqrt(sums.terms.values[index])) +
                           step * sums.terms.values[index];
    const double storing =
        is_floating(stored)
            ? unit_roundoff(stored) * (std::abs(exact) + summing) + smallest_positive(stored)
            : 0.5;
    tolerance.values[index] = summing + storing;
  }
}

std::string Expected::mismatch(const ConstView& result) const {
  const reference::Tensor actual(result);
  for (std::size_t index = 0; index < value.values.size(); ++index) {
    const double want = value.values[index];
    const double got = actual.values[index];
    const double allowed = tolerance.values[index];
    // float16 overflows where the other types do not.
    const bool overflows = result.dtype == DType::float16 && std::abs(want) + allowed >= 65520;
    if (std::isfinite(want)
            ? std::abs(got - want) <= allowed || (overflows && got * want > 0 && std::isinf(got))
            : !std::isfinite(got)) {
      continue;
    }
    std::ostringstream message;
    message.precision(10);
    message << "element " << index << " is " << got << ", expected " << want << " +- " << allowed;
    return message.str();
  }
  return {};
}

}  // namespace gridwarp::conformance
