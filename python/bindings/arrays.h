// Views of NumPy arrays and torch tensors, made without a copy and without their headers.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "gridwarp/view.h"

namespace gridwarp::python {

namespace nb = nanobind;

// NumPy's objects of these names, kept for the life of the process.
struct Numpy {
  nb::handle ndarray, memmap, generic, integer, floating, empty, empty_like, asarray;
};
extern Numpy numpy;

// Call once, before any of the others. A lazy static could deadlock with the GIL.
void import_numpy();

// Like isinstance(), but it runs no Python code.
inline bool has_type(nb::handle value, nb::handle type) {
  return PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

inline bool is_numpy(nb::handle array) { return has_type(array, numpy.ndarray); }

// The object must outlive the view. `name` is for error messages.
ConstView input_view(const char* name, nb::handle array);

// `fresh` says that the array is dense and has never been written, so huge pages will pay.
View output_view(const char* name, nb::handle array, bool fresh);
void prepare_fresh(const View& view);

// A contiguous array of the kind of `like`, and of its type unless `dtype` gives another.
nb::object new_array(nb::handle like, const Dims& shape, std::optional<DType> dtype = {});
// With its shape and its memory order too.
nb::object new_array_like(nb::handle like);

DType dtype_named(const char* argument, std::string_view name);
Dims to_dims(nb::handle sizes);
nb::tuple to_tuple(const Dims& dims);

[[noreturn]] void refuse_type(const char* name, nb::handle array);
void check_rank(const char* name, int rank);

}  // namespace gridwarp::python
