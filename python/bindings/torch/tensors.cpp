#include "torch/tensors.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string_view.h>

#include <string>

#include "arrays.h"
#include "gridwarp/dlpack_codes.h"
#include "torch/devices.h"
#include "torch/shim.h"
#include "torch/storage.h"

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
  require_storage(name, array, view);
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

View through_dlpack(const char* name, nb::handle array) {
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

// From PyTorch 2.14 on, the shim reaches a Python tensor in a fraction of Python's time. It cannot
// say what went wrong, so after a failure the slower way is taken, which raises the proper error.
template <class Attempt>
auto through_shim(nb::handle tensor, const Attempt& attempt)
    -> std::optional<decltype(attempt(nullptr))> {
  if (shim::api.tensor_from_pyobject == nullptr) return std::nullopt;
  try {
    const shim::Tensor held(shim::get<void*>(shim::api.tensor_from_pyobject, tensor.ptr()));
    return attempt(held.handle());
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace

Torch torch;

std::optional<Device> home_of(nb::handle tensor) {
  static const nb::handle kIsCpu = PyUnicode_InternFromString("is_cpu");
  static const nb::handle kIsCuda = PyUnicode_InternFromString("is_cuda");
  static const nb::handle kIndex = PyUnicode_InternFromString("get_device");
  if (is_true(tensor.attr(kIsCpu))) return home_of_cpu_tensors();
  if (is_true(tensor.attr(kIsCuda)))
    return Device{gpu_kind(), nb::cast<int>(tensor.attr(kIndex)())};
  if (is_true(tensor.attr("is_mps"))) return Device{DeviceKind::metal, 0};
  return std::nullopt;
}

View view_of_tensor(const char* name, nb::handle tensor, bool is_written) {
  const auto view =
      through_shim(tensor, [&](void* handle) { return shim::view_of(name, handle, is_written); });
  return view ? *view : through_dlpack(name, tensor);
}

void require_storage(const char* name, nb::handle tensor, const View& view) {
  static const nb::handle kStorage = PyUnicode_InternFromString("untyped_storage");
  static const nb::handle kOffset = PyUnicode_InternFromString("storage_offset");
  static const nb::handle kBytes = PyUnicode_InternFromString("nbytes");
  require_storage(name, view, nb::cast<std::int64_t>(tensor.attr(kOffset)()),
                  nb::cast<std::int64_t>(tensor.attr(kStorage)().attr(kBytes)()));
}

nb::object new_tensor(nb::handle like, const Dims& shape, std::optional<DType> dtype) {
  static const nb::handle kNewEmpty = PyUnicode_InternFromString("new_empty");
  const auto made = through_shim(like, [&](void* handle) {
    View view = shim::kind_of("a tensor", handle);
    view.shape = shape;
    view.dtype = dtype.value_or(view.dtype);
    const shim::Tensor tensor = shim::allocate(view);
    return nb::steal(static_cast<PyObject*>(
        shim::get<void*>(shim::api.tensor_to_pyobject, tensor.handle(), nullptr)));
  });
  if (made) return *made;
  // PyTorch parses separate sizes twice as fast as one tuple.
  if (!dtype) return like.attr(kNewEmpty)(*to_tuple(shape));
  const nb::object type = torch.module.attr(nb::cast(name_of(*dtype)));
  return like.attr(kNewEmpty)(*to_tuple(shape), nb::arg("dtype") = type);
}

}  // namespace gridwarp::python
