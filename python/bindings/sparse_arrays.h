#pragma once

#include "arrays.h"
#include "gridwarp/embedding_bag.h"
#include "place.h"

namespace gridwarp::python {

// The arrays of a sparse gradient, made once the kernel knows their length.
class SparseArrays {
 public:
  // The result makes them, and may be called without the GIL.
  std::function<SparseRows(std::int64_t)> maker(const Place& place, nb::handle weight,
                                                std::int64_t columns) {
    return [=, this, &place](std::int64_t count) {
      const nb::gil_scoped_acquire locked;
      rows_ = new_array(weight, {count}, DType::int64);
      values_ = new_array(weight, {count, columns});
      if (place.holds_arrays()) used_ = new_array(weight, {1}, DType::int64);
      return SparseRows{place.output("rows", rows_), place.output("values", values_),
                        place.optional_output("used", used_)};
    };
  }

  // Waits for a device, which has had room for the most rows that there could be.
  [[nodiscard]] nb::tuple rows_and_values() const {
    if (used_.is_none()) return nb::make_tuple(rows_, values_);
    const nb::slice used(nb::cast<Py_ssize_t>(used_.attr("item")()));
    return nb::make_tuple(rows_[used], values_[used]);
  }

 private:
  nb::object rows_;
  nb::object values_;
  nb::object used_ = nb::none();
};

}  // namespace gridwarp::python
