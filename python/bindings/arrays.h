// Views of NumPy arrays and torch tensors, made without a copy and without their headers.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <vector>

#include "gridwarp/view.h"

namespace gridwarp::python {

namespace nb = nanobind;

// The object must outlive the view. `name` is for error messages.
ConstView input_view(const char* name, nb::handle array);
std::optional<ConstView> optional_input_view(const char* name, nb::handle array);
std::vector<ConstView> input_views(const char* name, const nb::tuple& arrays);

// `fresh` says that the array is dense and has never been written, so huge pages will pay.
View output_view(const char* name, nb::handle array, bool fresh);
std::optional<View> optional_output_view(const char* name, nb::handle array, bool fresh);

Dims to_dims(nb::handle sizes);
nb::tuple to_tuple(const Dims& dims);

}  // namespace gridwarp::python
