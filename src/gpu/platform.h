// All that differs between CUDA and HIP. Each build of this folder has a namespace of its own.
#pragma once

#include <cstdint>

#if defined(GRIDWARP_GPU_PLATFORM)
#include GRIDWARP_GPU_PLATFORM  // the tests run these sources on the host
#else

#if defined(__HIP__)
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>
#define GRIDWARP_GPU rocm
#define GRIDWARP_RUNTIME(name) hip##name
#define GRIDWARP_IN_CONSTANT_MEMORY
// By its own name, Clang would first copy a large argument to each thread's stack.
#define GRIDWARP_FIRST_ARGUMENT(name) (*(decltype(&name))__builtin_amdgcn_kernarg_segment_ptr())
using DeviceProperties = hipDeviceProp_t;
#else
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <dlfcn.h>
#define GRIDWARP_GPU cuda
#define GRIDWARP_RUNTIME(name) cuda##name
#define GRIDWARP_IN_CONSTANT_MEMORY __grid_constant__
#define GRIDWARP_FIRST_ARGUMENT(name) name
using DeviceProperties = cudaDeviceProp;
#endif

#define GRIDWARP_DEVICE __device__ __forceinline__
#define GRIDWARP_INLINE_LAMBDA __attribute__((always_inline))
#define GRIDWARP_UNROLL _Pragma("unroll")
#define GRIDWARP_NO_UNROLL _Pragma("unroll 1")
#define GRIDWARP_SHARED(Type, name) __shared__ Type name

namespace gridwarp::GRIDWARP_GPU {

// Returns its argument, but what is derived from the result stays inside the enclosing loop. AMD's
// compiler would hoist a condition for each corner, and then run out of scalar registers.
GRIDWARP_DEVICE unsigned unhoisted(unsigned bits) {
#ifdef __HIP_DEVICE_COMPILE__
  asm volatile("" : "+v"(bits));
#endif
  return bits;
}

// CUDA reports device 0 for a thread that has never chosen one, and going back to that would start
// it up, at hundreds of megabytes. Such a thread is given back no device, by way of the driver.
#ifdef __HIP__
inline bool has_no_device() { return false; }
inline void choose_no_device() {}
#else
template <class Function>
Function* from_driver(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return reinterpret_cast<Function*>(library == nullptr ? nullptr : dlsym(library, name));
}

inline bool has_no_device() {
  auto* const get_context = from_driver<int(void**)>("cuCtxGetCurrent");
  void* context = nullptr;
  return get_context != nullptr && get_context(&context) == 0 && context == nullptr;
}

inline void choose_no_device() {
  if (auto* const set_context = from_driver<int(void*)>("cuCtxSetCurrent")) set_context(nullptr);
}
#endif

GRIDWARP_DEVICE float half_to_float(std::uint16_t bits) {
  return __half2float(__ushort_as_half(bits));
}
GRIDWARP_DEVICE std::uint16_t float_to_half(float value) {
  return __half_as_ushort(__float2half_rn(value));
}

template <class... Parameters>
auto start_kernel(void (*kernel)(Parameters...), unsigned blocks, unsigned threads,
                  GRIDWARP_RUNTIME(Stream_t) stream, Parameters... arguments) {
  void* addresses[] = {&arguments...};
  return GRIDWARP_RUNTIME(LaunchKernel)(reinterpret_cast<const void*>(kernel), dim3(blocks),
                                        dim3(threads), addresses, 0, stream);
}

}  // namespace gridwarp::GRIDWARP_GPU

#endif
