// The reference's own array: float64, in C order.
#pragma once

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
  explicit Sums(const Dims& shape) : value(shape), magnitude(shape), terms(shape) {}

  void add(std::int64_t index, double term, double size) {
    value.values[index] += term;
    magnitude.values[index] += size;
    terms.values[index] += 1;
  }

  Tensor value;
  Tensor magnitude;  // the summed sizes of each element's terms
  Tensor terms;      // how many there were
};

std::int64_t element_count(const Dims& shape);

// Where each element of a view is, in C order, counted in elements from its data pointer.
std::vector<std::int64_t> offsets_of(const ConstView& view);

}  // namespace gridwarp::reference
