#include "torch/shim.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>

#include "api/checks.h"
#include "cpu/process.h"
#include "gridwarp/device.h"
#include "torch/devices.h"
#include "torch/storage.h"

namespace gridwarp::python::shim {
namespace {

// PyTorch's numbers for these, which it does not promise to keep.
std::array<std::int32_t, static_cast<int>(DType::boolean) + 1> dtype_codes;
std::int32_t cpu_code;
std::int32_t cuda_code;

class TorchThreads : public Executor {
 public:
  [[nodiscard]] int concurrency() const override {
    const auto count = static_cast<int>(get<std::uint32_t>(api.get_num_threads));
    return std::min(count, cpu::most_borrowed_threads());
  }

  void run(int workers, const std::function<void(int)>& work) override {
    using Work = std::function<void(int)>;
    const auto body = [](std::int64_t begin, std::int64_t end, void* any_work) {
      for (auto worker = begin; worker < end; ++worker)
        (*static_cast<Work*>(any_work))(static_cast<int>(worker));
    };
    check(api.parallel_for(0, workers, 1, body, const_cast<Work*>(&work)));
  }
} torch_threads;

Device device_of(const char* name, void* tensor) {
  const auto type = get<std::int32_t>(api.get_device_type, tensor);
  if (type == cpu_code) return {};
  if (type == cuda_code) return {gpu_kind(), get<std::int32_t>(api.get_device_index, tensor)};
  throw ArgumentError(std::string(name) + " is on another device than the others");
}

}  // namespace

Functions api;

void open(const std::function<void*(const char*)>& find) {
  Functions found{};
  bool is_whole = true;
  const auto may_have = [&]<class Function>(Function& function, const std::string& name) {
    function = reinterpret_cast<Function>(find(name.c_str()));
    return function != nullptr;
  };
  const auto need = [&](auto& function, const std::string& name) {
    is_whole = may_have(function, name) && is_whole;
  };
  const auto code_of = [&](const std::string& name) {
    std::int32_t (*function)() = nullptr;
    need(function, "aoti_torch_" + name);
    return function == nullptr ? -1 : function();
  };
  need(found.is_defined, "aoti_torch_is_defined");
  need(found.get_dim, "aoti_torch_get_dim");
  need(found.get_sizes, "aoti_torch_get_sizes");
  need(found.get_strides, "aoti_torch_get_strides");
  need(found.get_dtype, "aoti_torch_get_dtype");
  need(found.get_device_type, "aoti_torch_get_device_type");
  need(found.get_device_index, "aoti_torch_get_device_index");
  need(found.get_storage_offset, "aoti_torch_get_storage_offset");
  need(found.get_storage_size, "aoti_torch_get_storage_size");
  need(found.get_const_data_ptr, "torch_get_const_data_ptr");
  need(found.get_mutable_data_ptr, "torch_get_mutable_data_ptr");
  need(found.item_int64, "aoti_torch_item_int64");
  need(found.empty_strided, "aoti_torch_empty_strided");
  need(found.new_uninitialized_tensor, "aoti_torch_new_uninitialized_tensor");
  need(found.new_tensor_handle, "aoti_torch_new_tensor_handle");
  need(found.delete_tensor_object, "aoti_torch_delete_tensor_object");
  need(found.new_list_reserve_size, "torch_new_list_reserve_size");
  need(found.list_push_back, "torch_list_push_back");
  need(found.list_get_item, "torch_list_get_item");
  need(found.delete_list, "torch_delete_list");
  need(found.library_init_impl, "aoti_torch_library_init_impl");
  // Unlike its successors, this one passes a SymInt as a plain integer.
  need(found.library_impl, "aoti_torch_library_impl");
  need(found.delete_library_object, "aoti_torch_delete_library_object");
  need(found.call_dispatcher, "aoti_torch_call_dispatcher");
  need(found.get_num_threads, "torch_get_num_threads");
  need(found.parallel_for, "torch_parallel_for");
  may_have(found.get_current_cuda_stream, "aoti_torch_get_current_cuda_stream");
  may_have(found.delete_stable_ivalue, "torch_delete_stable_ivalue");
  may_have(found.tensor_from_pyobject, "torch_tensor_from_pyobject");
  may_have(found.tensor_to_pyobject, "torch_tensor_to_pyobject");
  for (std::size_t index = 0; index < dtype_codes.size(); ++index)
    dtype_codes[index] = code_of("dtype_" + std::string(name_of(static_cast<DType>(index))));
  cpu_code = code_of("device_type_cpu");
  cuda_code = code_of("device_type_cuda");
  if (is_whole) api = found;
}

void check(Status status) {
  if (status != 0) throw std::runtime_error("a function of PyTorch's C interface has failed");
}

View kind_of(const char* name, void* tensor) {
  const auto* const code = std::ranges::find(dtype_codes, get<std::int32_t>(api.get_dtype, tensor));
  if (code == dtype_codes.end()) throw TypeError(std::string(name) + " has an unsupported type");
  return {.dtype = static_cast<DType>(code - dtype_codes.begin()),
          .device = device_of(name, tensor)};
}

View view_of(const char* name, void* tensor, bool is_written) {
  View view = kind_of(name, tensor);
  const auto rank = static_cast<std::size_t>(get<std::int64_t>(api.get_dim, tensor));
  view.shape = Dims(std::span(get<std::int64_t*>(api.get_sizes, tensor), rank));
  view.strides = Dims(std::span(get<std::int64_t*>(api.get_strides, tensor), rank));
  require_storage(name, view, get<std::int64_t>(api.get_storage_offset, tensor),
                  get<std::int64_t>(api.get_storage_size, tensor));
  // Asking for a pointer to write through would make a copy-on-write tensor copy itself.
  view.data = is_written ? get<void*>(api.get_mutable_data_ptr, tensor)
                         : const_cast<void*>(get<const void*>(api.get_const_data_ptr, tensor));
  return view;
}

Tensor allocate(View& view) {
  view.strides = c_order_strides(view.shape);
  const bool is_on_cpu = view.device == Device{} || view.device == home_of_cpu_tensors();
  Tensor tensor(get<void*>(api.empty_strided, view.shape.size(), view.shape.begin(),
                           view.strides.begin(), dtype_codes[static_cast<int>(view.dtype)],
                           is_on_cpu ? cpu_code : cuda_code, is_on_cpu ? -1 : view.device.index));
  view.data = get<void*>(api.get_mutable_data_ptr, tensor.handle());
  return tensor;
}

Executor* threads() { return is_open() ? &torch_threads : nullptr; }

}  // namespace gridwarp::python::shim
