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
