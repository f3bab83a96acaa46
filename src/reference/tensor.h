// The reference's own array: float64, in C order.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "gridwarp/view.h"

namespace gridwarp::reference {

struct Tensor {
  Tensor() = default;
  explicit Tensor(const Dims& dims);  // zeros
  explicit Tensor(const ConstView& view);

  Dims shape;
  std::vector<double> values;
};

// A result, with what it takes to judge the rounding errors of a back end.
struct Sums {
  Sums() = default;
  explicit Sums(const Dims& shape) : value(shape), magnitude(shape), terms(shape), excess(shape) {}

  void add(std::int64_t index, double term, double size) {
    // Kahan's summation, so that this stays more exact than the float64 kernels.
    double& sum = value.values[index];
    const double addend = term - excess.values[index];
    const double next = sum + addend;
    excess.values[index] = std::isfinite(next) ? (next - sum) - addend : 0;
    sum = next;
    magnitude.values[index] += size;
    terms.values[index] += 1;
  }

  Tensor value;
  Tensor magnitude;  // the summed sizes of each element's terms
  Tensor terms;      // how many there were
  Tensor excess;     // what rounding has added to the value so far
};

std::int64_t element_count(const Dims& shape);

// Where each element of a view is, in C order, counted in elements from its data pointer.
std::vector<std::int64_t> offsets_of(const ConstView& view);

}  // namespace gridwarp::reference
