// All that differs between CUDA and HIP. Each build of this folder has a namespace of its own.
#pragma once

#include <cstdint>
#include <string>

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

// The same for an object among a kernel's arguments: its fields are read again where they are used.
template <class T>
GRIDWARP_DEVICE const T& reread(const T& argument) {
  int zero = 0;
#ifdef __HIP_DEVICE_COMPILE__
  asm volatile("" : "+s"(zero));
#endif
  return (&argument)[zero];
}

// CUDA reports device 0 for a thread that has never chosen one, and going back to that would start
// it up, at hundreds of megabytes. Such a thread is given back no device, by way of the driver.
#ifdef __HIP__
inline bool has_no_device() { return false; }
inline void choose_no_device() {}
inline std::string driver_trouble(hipError_t /*status*/) { return {}; }
#else
template <class Function>
Function* from_driver(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_LAZY);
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

// CUDA has one error for a driver that is too old and for none at all. Empty for other errors.
inline std::string driver_trouble(cudaError_t status) {
  if (status != cudaErrorInsufficientDriver) return {};
  const auto text = [](int version) {
    return std::to_string(version / 1000) + '.' + std::to_string(version % 1000 / 10);
  };
  const std::string needed = "this build needs one for CUDA " + text(CUDART_VERSION / 1000 * 1000);
  auto* const get_version = from_driver<int(int*)>("cuDriverGetVersion");
  int version = 0;
  if (get_version == nullptr || get_version(&version) != 0)
    return "no NVIDIA driver is installed, and " + needed + " or later";
  return "the NVIDIA driver is for CUDA " + text(version) + ", but " + needed + " or later";
}
#endif

GRIDWARP_DEVICE float half_to_float(std::uint16_t bits) {
  return __half2float(__ushort_as_half(bits));
}
GRIDWARP_DEVICE std::uint16_t float_to_half(float value) {
  return __half_as_ushort(__float2half_rn(value));
}

#ifdef __HIP__
inline constexpr int kWidestWarp = 64;

GRIDWARP_DEVICE std::uint32_t shuffle_word(std::uint32_t word, int thread) {
  return __shfl(word, thread % warpSize);
}
GRIDWARP_DEVICE bool any_in_warp(bool condition) { return __any(condition ? 1 : 0) != 0; }

template <class Word>
GRIDWARP_DEVICE Word read_only_word(const Word* address) {
  return *address;
}
#else
inline constexpr int kWidestWarp = 32;

// The instruction takes the lane from the low bits.
GRIDWARP_DEVICE std::uint32_t shuffle_word(std::uint32_t word, int thread) {
  return __shfl_sync(~0U, word, thread);
}
GRIDWARP_DEVICE bool any_in_warp(bool condition) { return __any_sync(~0U, condition) != 0; }

template <class Word>
GRIDWARP_DEVICE Word read_only_word(const Word* address) {
  return __ldg(address);
}
#endif

// It is a barrier too.
GRIDWARP_DEVICE bool any_in_block(bool condition) {
  return __syncthreads_or(condition ? 1 : 0) != 0;
}

// pointer + offset, for a load. Given the plain sum, nvcc rearranges the addresses of a loop until
// they fill the registers, and then has few left for loads in flight.
template <class T>
GRIDWARP_DEVICE const T* advanced(const T* pointer, int offset) {
#ifdef __CUDA_ARCH__
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(pointer) : "r"(offset), "n"(sizeof(T)));
  return pointer;
#else
  return pointer + offset;
#endif
}

using Word64 = uint2;
using Word128 = uint4;

// For atomic_add_four(), the address is aligned to 16 bytes, and is in global memory.
#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12010
GRIDWARP_DEVICE bool has_vector_atomics() { return true; }
GRIDWARP_DEVICE void atomic_add_four(float* address, const float (&terms)[4]) {
  atomicAdd(reinterpret_cast<float4*>(address),
            make_float4(terms[0], terms[1], terms[2], terms[3]));
}
#else
GRIDWARP_DEVICE bool has_vector_atomics() { return false; }
GRIDWARP_DEVICE void atomic_add_four(float* address, const float (&terms)[4]) {
  GRIDWARP_UNROLL
  for (int k = 0; k < 4; ++k) atomicAdd(address + k, terms[k]);
}
#endif

template <class... Parameters>
auto start_kernel(void (*kernel)(Parameters...), unsigned blocks, unsigned threads,
                  GRIDWARP_RUNTIME(Stream_t) stream, Parameters... arguments) {
  void* addresses[] = {&arguments...};
  return GRIDWARP_RUNTIME(LaunchKernel)(reinterpret_cast<const void*>(kernel), dim3(blocks),
                                        dim3(threads), addresses, 0, stream);
}

}  // namespace gridwarp::GRIDWARP_GPU

#endif
