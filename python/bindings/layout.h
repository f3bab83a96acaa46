// Between a NumPy array's own axes and the kernels' (N, C, ...). A layout's letters are read and
// checked by _layout.py alone.
#pragma once

#include <nanobind/nanobind.h>

#include "gridwarp/view.h"

namespace gridwarp::python {

namespace nb = nanobind;

class Layout {
 public:
  // Reads what layout_axes() returns.
  explicit Layout(const nb::tuple& fields);

  [[nodiscard]] bool has_batch() const;

  // Whether an input may have that many spatial axes.
  [[nodiscard]] bool allows(int rank) const { return rank_ == 0 || rank_ == rank; }

  // An axis that the layout lacks gets the size 1. Throws if the array has too few axes.
  template <class AnyView>
  [[nodiscard]] AnyView to_kernel(AnyView view) const {
    view.shape = to_kernel(view.shape, 1);
    view.strides = to_kernel(view.strides, 0);
    return view;
  }

  // For points or a displacement.
  [[nodiscard]] ConstView batched(ConstView coordinates) const;

  // An array in this layout, of the type of `like`. `shape` and `order` are in the kernels' axes.
  [[nodiscard]] nb::object new_result(nb::handle like, const Dims& shape, const Dims& order) const;

 private:
  // The kernels' number for each of an array's own axes.
  [[nodiscard]] Dims kernel_axes(int spatial_axes) const;
  [[nodiscard]] Dims to_kernel(const Dims& own, std::int64_t absent) const;

  Dims before_;  // the axes in front of the spatial ones: 0 for N, and 1 for C
  int rank_;     // 0 for any
  Dims after_;
};

// These two are also in _layout.py, where torch.compile can trace them with symbolic sizes.
// test_array_shortcut.py holds the copies equal.
Dims memory_order(const ConstView& image);
Dims order_for_points(const Dims& order, int axes);

}  // namespace gridwarp::python
