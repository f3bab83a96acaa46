// Tensors as Python objects.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "gridwarp/view.h"

namespace gridwarp::python {

namespace nb = nanobind;

// What gridwarp.torch hands over when it is imported, kept for the life of the process.
struct Torch {
  nb::handle module;
  nb::handle plain_types;
  nb::handle watchers;  // functions that are true while something must see each call
  nb::handle has_storage, is_zero_tensor, forward_ad, current_stream;
  nb::handle is_grad_enabled, is_deterministic, empty_like;
  nb::handle integer_reader;  // an address, or 0: see raise_through_torch()
};
extern Torch torch;

inline bool is_true(const nb::object& value) { return PyObject_IsTrue(value.ptr()) != 0; }

// Absent for a kind of device that has no back end.
std::optional<Device> home_of(nb::handle tensor);

// For a tensor on the CPU or a GPU. It must outlive the view. `name` is for error messages.
View view_of_tensor(const char* name, nb::handle tensor, bool is_written);

void require_storage(const char* name, nb::handle tensor, const View& view);

// A contiguous tensor on the device of `like`, and of its type unless `dtype` gives another.
nb::object new_tensor(nb::handle like, const Dims& shape, std::optional<DType> dtype);

}  // namespace gridwarp::python
