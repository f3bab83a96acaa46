#include "arrays.h"

#include <nanobind/stl/string_view.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "cpu/scratch.h"
#include "gridwarp/dlpack_codes.h"
#include "torch/tensors.h"

namespace gridwarp::python {
namespace {

// What NumPy's __array_struct__ capsule points at.
struct ArrayStruct {
  int two;
  int rank;
  char kind;
  int item_size;
  int flags;
  const Py_intptr_t* shape;
  const Py_intptr_t* strides;
  void* data;
};

constexpr int kNativeAndAligned = 0x300;
constexpr int kWritable = 0x400;

std::string text_of(nb::handle object) { return nb::str(object).c_str(); }

nb::object numpy_dtype(nb::handle array) {
  static const nb::handle kDtype = PyUnicode_InternFromString("dtype");
  return array.attr(kDtype);
}

// By its scalars' type, since the name of a dtype is worked out by Python code.
bool is_bfloat16(nb::handle array) {
  static const nb::handle kType = PyUnicode_InternFromString("type");
  static const nb::handle kName = PyUnicode_InternFromString("__name__");
  return text_of(numpy_dtype(array).attr(kType).attr(kName)) == "bfloat16";
}

DType dtype_of(const char* name, nb::handle array, const ArrayStruct& info) {
  if (info.kind == 'V' && is_bfloat16(array)) return DType::bfloat16;
  const std::size_t code = std::string_view("iuf...b").find(info.kind);  // DLPack's codes
  try {
    return dtype_from_dlpack(static_cast<int>(code), 8 * info.item_size, 1);
  } catch (const TypeError&) {
    refuse_type(name, array);
  }
}

View from_numpy(const char* name, nb::handle array, bool written) {
  static const nb::handle kStruct = PyUnicode_InternFromString("__array_struct__");
  const nb::object capsule = array.attr(kStruct);
  const auto* const info =
      static_cast<const ArrayStruct*>(PyCapsule_GetPointer(capsule.ptr(), nullptr));
  if (info == nullptr) throw nb::python_error();
  View view{info->data, dtype_of(name, array, *info)};
  check_rank(name, info->rank);
  if (written && (info->flags & kWritable) == 0)
    throw ArgumentError(std::string(name) + " is read-only");
  bool is_plain = (info->flags & kNativeAndAligned) == kNativeAndAligned;
  for (int axis = 0; axis < info->rank; ++axis) {
    view.shape.push_back(info->shape[axis]);
    view.strides.push_back(info->strides[axis] / info->item_size);
    is_plain = is_plain && (info->shape[axis] <= 1 || info->strides[axis] % info->item_size == 0);
  }
  if (!is_plain) throw ArgumentError(std::string(name) + " is byte-swapped or unaligned");
  return view;
}

}  // namespace

void refuse_type(const char* name, nb::handle array) {
  throw TypeError(std::string(name) + " has the unsupported type " + text_of(array.attr("dtype")));
}

void check_rank(const char* name, int rank) {
  if (rank <= kMaxRank) return;
  throw ArgumentError(std::string(name) + " has " + std::to_string(rank) +
                      " axes, which is too many");
}

ConstView input_view(const char* name, nb::handle array) {
  return is_numpy(array) ? from_numpy(name, array, false) : view_of_tensor(name, array, false);
}

View output_view(const char* name, nb::handle array, bool fresh) {
  const View view =
      is_numpy(array) ? from_numpy(name, array, true) : view_of_tensor(name, array, true);
  if (fresh) prepare_fresh(view);
  return view;
}

void prepare_fresh(const View& view) {
  if (view.device.kind != DeviceKind::cpu) return;
  std::size_t bytes = size_of(view.dtype);
  for (const std::int64_t size : view.shape) bytes *= size;
  cpu::advise_huge_pages(view.data, bytes);
}

Numpy numpy;

void import_numpy() {
  const nb::module_ module = nb::module_::import_("numpy");
  const auto get = [&](const char* name) { return nb::getattr(module, name).release(); };
  numpy = {get("ndarray"),  get("memmap"), get("generic"),    get("integer"),
           get("floating"), get("empty"),  get("empty_like"), get("asarray")};
}

nb::object new_array(nb::handle like, const Dims& shape, std::optional<DType> dtype) {
  if (!is_numpy(like)) return new_tensor(like, shape, dtype);
  return numpy.empty(to_tuple(shape), dtype ? nb::cast(name_of(*dtype)) : numpy_dtype(like));
}

nb::object new_array_like(nb::handle like) {
  return is_numpy(like) ? numpy.empty_like(like, nb::arg("subok") = false) : torch.empty_like(like);
}

DType dtype_named(const char* argument, std::string_view name) {
  for (int index = 0; index <= static_cast<int>(DType::boolean); ++index) {
    if (name_of(static_cast<DType>(index)) == name) return static_cast<DType>(index);
  }
  throw TypeError(std::string(argument) + " has the unsupported type " + std::string(name));
}

Dims to_dims(nb::handle sizes) {
  Dims dims;
  for (const nb::handle size : sizes) dims.push_back(nb::cast<std::int64_t>(size));
  return dims;
}

nb::tuple to_tuple(const Dims& dims) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(dims.size()));
  for (int axis = 0; axis < dims.size(); ++axis) {
    PyTuple_SetItem(tuple.ptr(), axis, PyLong_FromLongLong(dims[axis]));
  }
  return tuple;
}

}  // namespace gridwarp::python
