#include "arrays.h"

#include <nanobind/ndarray.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "cpu/scratch.h"
#include "gridwarp/dlpack_codes.h"

namespace gridwarp::python {
namespace {

// The start of DLPack's table of C functions, which a tensor type offers in a capsule.
struct DlpackExchange {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const void* older_table;
  const void* unused_functions[3];
  int (*describe)(void* object, nb::dlpack::dltensor* tensor);
};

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

[[noreturn]] void refuse_type(const char* name, nb::handle array) {
  throw TypeError(std::string(name) + " has the unsupported type " + text_of(array.attr("dtype")));
}

void check_rank(const char* name, int rank) {
  if (rank <= kMaxRank) return;
  throw ArgumentError(std::string(name) + " has " + std::to_string(rank) +
                      " axes, which is too many");
}

View from_dltensor(const char* name, nb::handle array, const nb::dlpack::dltensor& tensor) {
  View view{static_cast<std::byte*>(tensor.data) + tensor.byte_offset};
  try {
    view.dtype = dtype_from_dlpack(tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes);
  } catch (const TypeError&) {
    refuse_type(name, array);
  }
  check_rank(name, tensor.ndim);
  view.shape = Dims(std::span(tensor.shape, tensor.ndim));
  if (tensor.strides != nullptr) view.strides = Dims(std::span(tensor.strides, tensor.ndim));
  view.device = {device_kind_from_dlpack(tensor.device.device_type), tensor.device.device_id};
  return view;
}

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

// Null if the type has none. A type's table lives as long as the process.
const DlpackExchange* exchange_of(nb::handle type) {
  static PyObject* const kAttribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(type, nb::handle(kAttribute), nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return nullptr;
  const auto* const table = static_cast<const DlpackExchange*>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  return table->major_version == 1 && table->describe != nullptr ? table : nullptr;
}

bool is_numpy(nb::handle array) { return has_type(array, numpy.ndarray); }

View from_tensor(const char* name, nb::handle array) {
  if (const DlpackExchange* const exchange = exchange_of(array.type())) {
    nb::dlpack::dltensor tensor;
    if (exchange->describe(array.ptr(), &tensor) != 0) throw nb::python_error();
    return from_dltensor(name, array, tensor);
  }
  // PyTorch before the table. The capsule's struct starts with the tensor's description.
  const nb::object capsule = nb::module_::import_("torch.utils.dlpack").attr("to_dlpack")(array);
  const void* const tensor = PyCapsule_GetPointer(capsule.ptr(), "dltensor");
  if (tensor == nullptr) throw nb::python_error();
  return from_dltensor(name, array, *static_cast<const nb::dlpack::dltensor*>(tensor));
}

}  // namespace

void require_storage(const char* name, nb::handle tensor, const View& view) {
  static const nb::handle kStorage = PyUnicode_InternFromString("untyped_storage");
  static const nb::handle kOffset = PyUnicode_InternFromString("storage_offset");
  static const nb::handle kBytes = PyUnicode_InternFromString("nbytes");
  auto end = nb::cast<std::int64_t>(tensor.attr(kOffset)()) + 1;
  for (std::int64_t axis = view.shape.size() - 1, dense = 1; axis >= 0; --axis) {
    const std::int64_t size = view.shape[static_cast<int>(axis)];
    if (size == 0) return;
    end += (size - 1) * (view.strides.empty() ? dense : view.strides[static_cast<int>(axis)]);
    if (view.strides.empty()) dense *= size;
  }
  const std::int64_t needed = end * size_of(view.dtype);
  const auto bytes = nb::cast<std::int64_t>(tensor.attr(kStorage)().attr(kBytes)());
  if (bytes >= needed) return;
  throw FreedStorage(std::string(name) + " needs " + std::to_string(needed) +
                     " bytes, but its storage has " + std::to_string(bytes) +
                     ": it has been freed or resized");
}

ConstView input_view(const char* name, nb::handle array) {
  if (is_numpy(array)) return from_numpy(name, array, false);
  const View view = from_tensor(name, array);
  require_storage(name, array, view);
  return view;
}

View output_view(const char* name, nb::handle array, bool fresh) {
  const View view = is_numpy(array) ? from_numpy(name, array, true) : from_tensor(name, array);
  if (!fresh && !is_numpy(array)) require_storage(name, array, view);
  if (fresh && view.device.kind == DeviceKind::cpu) {
    std::size_t bytes = size_of(view.dtype);
    for (const std::int64_t size : view.shape) bytes *= size;
    cpu::advise_huge_pages(view.data, bytes);
  }
  return view;
}

Numpy numpy;

void import_numpy() {
  const nb::module_ module = nb::module_::import_("numpy");
  const auto get = [&](const char* name) { return nb::getattr(module, name).release(); };
  numpy = {get("ndarray"),  get("memmap"), get("generic"), get("integer"),
           get("floating"), get("empty"),  get("asarray")};
}

nb::object new_array(nb::handle like, const Dims& shape) {
  if (is_numpy(like)) return numpy.empty(to_tuple(shape), numpy_dtype(like));
  // PyTorch parses separate sizes twice as fast as one tuple.
  static const nb::handle kNewEmpty = PyUnicode_InternFromString("new_empty");
  PyObject* const result =
      PyObject_CallObject(nb::getattr(like, kNewEmpty).ptr(), to_tuple(shape).ptr());
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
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
