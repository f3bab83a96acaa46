// PyTorch's stable C interface, which it calls the shim. The functions are looked up at run time,
// so one build serves every version from 2.10 on, and needs none of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#include "gridwarp/context.h"
#include "gridwarp/view.h"

namespace gridwarp::python::shim {

using Status = std::int32_t;  // 0 for success
// An argument or a result of an operator: an integer, or a pointer to a tensor, a list or, for an
// optional value, another word.
using Word = std::uint64_t;
using Kernel = void (*)(Word* stack, std::uint64_t arguments, std::uint64_t results);

// Tensors, lists and libraries are opaque pointers.
struct Functions {
  Status (*is_defined)(void* tensor, bool*);
  Status (*get_dim)(void* tensor, std::int64_t*);
  Status (*get_sizes)(void* tensor, std::int64_t**);
  Status (*get_strides)(void* tensor, std::int64_t**);
  Status (*get_dtype)(void* tensor, std::int32_t*);
  Status (*get_device_type)(void* tensor, std::int32_t*);
  Status (*get_device_index)(void* tensor, std::int32_t*);
  Status (*get_storage_offset)(void* tensor, std::int64_t*);
  Status (*get_storage_size)(void* tensor, std::int64_t*);
  Status (*get_const_data_ptr)(void* tensor, const void**);
  Status (*get_mutable_data_ptr)(void* tensor, void**);
  Status (*item_int64)(void* tensor, std::int64_t*);
  Status (*empty_strided)(std::int64_t rank, const std::int64_t* sizes, const std::int64_t* strides,
                          std::int32_t dtype, std::int32_t device_type, std::int32_t device_index,
                          void** tensor);
  Status (*new_uninitialized_tensor)(void** tensor);
  Status (*new_tensor_handle)(void* tensor, void** another);
  Status (*delete_tensor_object)(void* tensor);

  Status (*new_list_reserve_size)(std::size_t, void** list);
  Status (*list_push_back)(void* list, Word);
  Status (*list_get_item)(void* list, std::size_t, Word*);
  Status (*delete_list)(void* list);

  Status (*library_init_impl)(const char* space, const char* key, const char* file,
                              std::uint32_t line, void** library);
  Status (*library_impl)(void* library, const char* name, Kernel);
  Status (*delete_library_object)(void* library);
  Status (*call_dispatcher)(const char* name, const char* overload, Word* stack);

  Status (*get_num_threads)(std::uint32_t*);
  Status (*parallel_for)(std::int64_t begin, std::int64_t end, std::int64_t grain,
                         void (*body)(std::int64_t begin, std::int64_t end, void*), void*);

  // These may be null.
  Status (*get_current_cuda_stream)(std::int32_t index, void** stream);  // in builds for a GPU
  Status (*delete_stable_ivalue)(Word*);                                 // from 2.13
  Status (*tensor_from_pyobject)(void* object, void** tensor);           // from 2.14
  Status (*tensor_to_pyobject)(void* tensor, void* type, void** object);
};
extern Functions api;

// `find` gives the address of a function of PyTorch's, or null. If one that is needed is missing,
// the shim stays closed, and all of `api` null.
void open(const std::function<void*(const char* name)>& find);
inline bool is_open() { return api.parallel_for != nullptr; }

void check(Status status);

// Calls a function whose last argument receives its result.
template <class Result, class Function, class... Arguments>
Result get(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

// Owns one reference to a tensor.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(void* handle) : handle_(handle) {}
  Tensor(Tensor&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Tensor& operator=(Tensor&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Tensor() {
    if (handle_ != nullptr) api.delete_tensor_object(handle_);
  }

  [[nodiscard]] void* handle() const { return handle_; }
  [[nodiscard]] void* release() { return std::exchange(handle_, nullptr); }

 private:
  void* handle_ = nullptr;
};

// For a tensor on the CPU or a GPU. `name` is for error messages. kind_of() gives only the type and
// the device.
View kind_of(const char* name, void* tensor);
View view_of(const char* name, void* tensor, bool is_written);

// Makes a contiguous tensor of the view's type, shape and device, and fills in the rest of it.
Tensor allocate(View& view);

// PyTorch's own pool of threads. Null while the shim is closed.
Executor* threads();

}  // namespace gridwarp::python::shim
