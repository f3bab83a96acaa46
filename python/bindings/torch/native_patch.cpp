// Registers the stand-ins with PyTorch's dispatcher through the shim, so that a call runs no
// Python.
//
// These kernels serve only the calls that simply succeed. Any other goes, with its arguments
// untouched, to the operator gridwarp_patch::<name>. Its kernel is the Python route of _patch.py,
// which prepares devices, falls back to PyTorch, and knows what to say.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "arrays.h"
#include "bindings.h"
#include "torch/devices.h"
#include "torch/shim.h"
#include "torch/stand_ins.h"
#include "torch/tensors.h"

namespace gridwarp::python::aten {
namespace {

using shim::api;
using shim::Word;

constexpr std::size_t kStandInCount = std::tuple_size_v<decltype(kStandIns)>;

void* pointer_in(Word word) { return reinterpret_cast<void*>(word); }
Word word_of(void* pointer) { return reinterpret_cast<Word>(pointer); }

class NativeCaller final : public Caller, private ScratchAllocator {
 public:
  NativeCaller(const StandIn& stand_in, Word* stack)
      : stand_in_(stand_in),
        stack_(stack),
        home_(as_posed(shim::kind_of("the first argument", pointer_in(stack[0]))).device) {
    kept_.reserve(std::tuple_size_v<Results>);
  }

  Handle tensor(int position) override {
    if (stand_in_.arguments[position] == 'T') return pointer_in(stack_[position]);
    const auto* const optional = static_cast<Word*>(pointer_in(stack_[position]));
    if (optional == nullptr) return nullptr;
    // An absent tensor also comes as a present one that is undefined.
    return shim::get<bool>(api.is_defined, pointer_in(*optional)) ? pointer_in(*optional) : nullptr;
  }

  std::int64_t integer(int position) override {
    return static_cast<std::int64_t>(stack_[position]);
  }
  bool flag(int position) override { return is_set(stack_[position]); }

  std::array<bool, 2> mask(int position) override {
    const auto item = [&](std::size_t index) {
      return is_set(shim::get<Word>(api.list_get_item, pointer_in(stack_[position]), index));
    };
    return {item(0), item(1)};
  }

  ConstView view_of(const char* name, Handle tensor) override {
    return as_posed(shim::view_of(name, tensor, false));
  }

  Tensor empty(DType dtype, const Dims& shape) override {
    Tensor tensor{.view = {.dtype = dtype, .shape = shape, .device = home_}};
    tensor.handle = kept_.emplace_back(shim::allocate(tensor.view)).handle();
    prepare_fresh(tensor.view);
    return tensor;
  }

  Handle apply(const char* name, const char* overload,
               std::initializer_list<Operand> operands) override {
    std::vector<Word> stack;
    for (const Operand& operand : operands)
      stack.push_back(std::visit([](const auto& value) { return to_word(value); }, operand));
    shim::check(
        api.call_dispatcher(("aten::" + std::string(name)).c_str(), overload, stack.data()));
    return kept_.emplace_back(pointer_in(stack[0])).handle();
  }

  std::int64_t item(Handle tensor) override {
    return shim::get<std::int64_t>(api.item_int64, tensor);
  }

  void run(Needs needs, const std::function<void(const Context&)>& kernel) override {
    kernel(home_.kind == DeviceKind::cpu ? Context{.executor = shim::threads()} : on_gpu(needs));
  }

  // A kernel owns its arguments, and leaves its results in their place.
  void finish(const Results& results) {
    std::array<shim::Tensor, std::tuple_size_v<Results>> owned;
    for (int index = 0; index < stand_in_.results; ++index) owned[index] = take(results[index]);
    for (std::size_t at = 0; at < stand_in_.arguments.size(); ++at)
      free_argument(stand_in_.arguments[at], pointer_in(stack_[at]));
    for (int index = 0; index < stand_in_.results; ++index)
      stack_[index] = word_of(owned[index].release());
  }

 private:
  // Only the low byte of a bool's word is defined.
  static bool is_set(Word word) { return (word & 0xFF) != 0; }

  // The operator that is called owns what these return.
  static Word to_word(std::int64_t value) { return static_cast<Word>(value); }
  static Word to_word(bool value) { return value ? 1 : 0; }

  static Word to_word(Handle tensor) {
    return tensor == nullptr ? 0 : word_of(shim::get<void*>(api.new_tensor_handle, tensor));
  }

  static Word to_word(Number number) {
    View view{.dtype = DType::int64};
    shim::Tensor tensor = shim::allocate(view);
    *static_cast<std::int64_t*>(view.data) = number.value;
    return word_of(tensor.release());
  }

  static Word to_word(const Dims& sizes) {
    void* const list = shim::get<void*>(api.new_list_reserve_size, sizes.size());
    for (const std::int64_t size : sizes) shim::check(api.list_push_back(list, to_word(size)));
    return word_of(list);
  }

  static void free_argument(char letter, void* pointer) {
    if (letter == 'T') api.delete_tensor_object(pointer);
    if (letter == 'M') api.delete_list(pointer);
    if (letter != 'O' || pointer == nullptr) return;
    auto* const optional = static_cast<Word*>(pointer);
    api.delete_tensor_object(pointer_in(*optional));
    if (api.delete_stable_ivalue != nullptr) {
      api.delete_stable_ivalue(optional);
    } else {
      delete optional;  // as PyTorch's own extensions did until it had that function
    }
  }

  shim::Tensor take(Handle result) {
    if (result == nullptr) return shim::Tensor(shim::get<void*>(api.new_uninitialized_tensor));
    return std::move(*std::ranges::find(kept_, result, &shim::Tensor::handle));
  }

  Context on_gpu(Needs needs) {
    const Gpu& gpu = gpu_at(home_.index);
    Context context{.probe = current_probe(), .allocator = this};
    if (!gpu.is_sound) throw NotCovered("unchecked device");
    if (needs == Needs::fault_word) {
      if (gpu.fault == nullptr || *gpu.fault != 0) throw NotCovered("fault word");
      context.fault = const_cast<std::uint32_t*>(gpu.fault.load());
    }
    if (needs == Needs::determinism) {  // the shim cannot tell
      const nb::gil_scoped_acquire locked;
      context.deterministic = is_true(torch.is_deterministic());
    }
    if (home_ != home_of_cpu_tensors())
      context.stream = shim::get<void*>(api.get_current_cuda_stream, home_.index);
    return context;
  }

  std::byte* allocate(std::size_t bytes) override {
    return static_cast<std::byte*>(
        empty(DType::uint8, {static_cast<std::int64_t>(bytes)}).view.data);
  }

  const StandIn& stand_in_;
  Word* stack_;
  Device home_;
  std::vector<shim::Tensor> kept_;
};

std::array<std::atomic<std::uint64_t>, kStandInCount> calls_served;

// Some of PyTorch's kernels call others, which must stay PyTorch's too when one is fallen back to.
thread_local bool is_in_python_route = false;
// The shim would swallow an exception of the Python route, so that leaves it here.
thread_local nb::handle failure;

// PyTorch keeps the type of a Python exception only if its own code has thrown it. Its reader of
// integers throws whichever one is pending when it reads -1.
[[noreturn]] void raise_through_torch(nb::handle exception) {
  const bool can_hold_it = PyGILState_GetThisThreadState() != nullptr;
  const nb::gil_scoped_acquire locked;
  const nb::object owned = nb::steal(exception);
  const std::string text = nb::str(exception).c_str();
  using Reader = std::vector<std::int64_t> (*)(PyObject*);
  const auto read = reinterpret_cast<Reader>(nb::cast<std::uintptr_t>(torch.integer_reader));
  if (read != nullptr && can_hold_it) {
    const nb::tuple integers = nb::make_tuple(-1);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
    read(integers.ptr());
    PyErr_Clear();
  }
  throw std::runtime_error(text);
}

bool serve(const StandIn& stand_in, Word* stack) {
  try {
    NativeCaller caller(stand_in, stack);
    caller.finish(stand_in.run(caller));
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

void hand_to_python(const StandIn& stand_in, Word* stack) {
  const std::string name = "gridwarp_patch::" + std::string(stand_in.name);
  const bool was_in_python_route = std::exchange(is_in_python_route, true);
  const shim::Status status = api.call_dispatcher(name.c_str(), "", stack);
  is_in_python_route = was_in_python_route;
  const nb::handle exception = std::exchange(failure, {});
  shim::check(status);
  if (!exception) return;
  for (int index = 0; index < stand_in.results; ++index)
    api.delete_tensor_object(pointer_in(stack[index]));
  raise_through_torch(exception);
}

template <std::size_t kIndex>
void kernel_at(Word* stack, std::uint64_t /*arguments*/, std::uint64_t /*results*/) {
  if (!is_in_python_route && serve(kStandIns[kIndex], stack)) {
    calls_served[kIndex].fetch_add(1, std::memory_order_relaxed);
  } else {
    hand_to_python(kStandIns[kIndex], stack);
  }
}

constexpr auto kKernels = []<std::size_t... kIndices>(std::index_sequence<kIndices...>) {
  return std::array<shim::Kernel, kStandInCount>{kernel_at<kIndices>...};
}(std::make_index_sequence<kStandInCount>());

// Returns the address of a library. Deleting that brings back the kernels that these replace.
std::uintptr_t register_kernels(const std::string& key, const std::vector<std::string>& names) {
  std::unique_ptr<void, decltype(api.delete_library_object)> library(
      shim::get<void*>(api.library_init_impl, "aten", key.c_str(), "gridwarp", 0),
      api.delete_library_object);
  for (const std::string& name : names)
    shim::check(api.library_impl(library.get(), name.c_str(), kKernels[index_of_stand_in(name)]));
  return word_of(library.release());
}

// How often each has run since this was last asked.
nb::dict take_counts() {
  nb::dict counts;
  for (std::size_t index = 0; index < kStandInCount; ++index) {
    if (const auto count = calls_served[index].exchange(0)) counts[kStandIns[index].name] = count;
  }
  return counts;
}

nb::list native_keys() {
  nb::list keys;
  if (shim::is_open()) keys.append("CPU");
  if (api.get_current_cuda_stream != nullptr) keys.append("CUDA");
  return keys;
}

}  // namespace
}  // namespace gridwarp::python::aten

void gridwarp::python::bind_native_patch(nb::module_& module) {
  module.def("native_keys", aten::native_keys);
  module.def("register_native_kernels", aten::register_kernels);
  module.def("remove_native_kernels", [](std::uintptr_t library) {
    shim::check(shim::api.delete_library_object(aten::pointer_in(library)));
  });
  module.def("take_native_counts", aten::take_counts);
  module.def("fail_native_call", [](nb::object error) { aten::failure = error.release(); });
}
