// Views of NumPy arrays and torch tensors, made without a copy and without their headers.
#pragma once

#include <nanobind/nanobind.h>

#include "gridwarp/view.h"

namespace gridwarp::python {

namespace nb = nanobind;

// NumPy's objects of these names, kept for the life of the process.
struct Numpy {
  nb::handle ndarray, memmap, generic, integer, floating, empty, asarray;
};
extern Numpy numpy;

// Call once, before any of the others. A lazy static could deadlock with the GIL.
void import_numpy();

// Like isinstance(), but it runs no Python code.
inline bool has_type(nb::handle value, nb::handle type) {
  return PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

// The object must outlive the view. `name` is for error messages.
ConstView input_view(const char* name, nb::handle array);

// `fresh` says that the array is dense and has never been written, so huge pages will pay.
View output_view(const char* name, nb::handle array, bool fresh);

// A contiguous array of the kind and type of `like`.
nb::object new_array(nb::handle like, const Dims& shape);

DType dtype_named(const char* argument, std::string_view name);
Dims to_dims(nb::handle sizes);
nb::tuple to_tuple(const Dims& dims);

// A tensor's storage can be freed or shrunk under it, as FSDP does with parameters. PyTorch raises
// RuntimeError for that, and our other bad arguments are ValueErrors, so Python sees this as both.
class FreedStorage : public ArgumentError {
 public:
  using ArgumentError::ArgumentError;
};

void require_storage(const char* name, nb::handle tensor, const View& view);

}  // namespace gridwarp::python
