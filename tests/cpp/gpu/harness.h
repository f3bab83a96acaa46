// Stands in for src/gpu/platform.h, so that the unchanged kernels and their launch logic run on the
// host. Each thread of a block is a fiber, which runs until it reaches a barrier or an
// operation of its warp, or ends.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <utility>

#include "core/element.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming,
// bugprone-macro-parentheses)
#define GRIDWARP_GPU harness
#define GRIDWARP_RUNTIME(name) ::gridwarp::harness::runtime::name
#define GRIDWARP_IN_CONSTANT_MEMORY
#define GRIDWARP_FIRST_ARGUMENT(name) name
#define GRIDWARP_DEVICE inline
#define GRIDWARP_INLINE_LAMBDA
#define GRIDWARP_UNROLL
#define GRIDWARP_NO_UNROLL
#define GRIDWARP_SHARED(Type, name) Type& name = *static_cast<Type*>(shared_memory(sizeof(Type)))
#define __global__
#define __launch_bounds__(...)
#define __syncthreads() ::gridwarp::harness::barrier(__LINE__)

namespace gridwarp {
class Driver;
}

namespace gridwarp::harness {

// What a stream points to: how its kernels are run, and what was seen of them.
struct Schedule {
  bool reverse_threads = false;
  std::uint64_t block_seed = 0;  // if not 0, the blocks are shuffled
  unsigned warp_size = 32;
  std::int64_t calls_until_failure = -1;
  std::int64_t global_atomics = 0;
  std::int64_t launches = 0;
  std::int64_t waits_and_copies = 0;
};

Driver* driver();
std::int64_t allocations_made();

struct Coordinate {
  unsigned x = 0;
};

inline Coordinate threadIdx;
inline Coordinate blockIdx;
inline Coordinate blockDim;

struct DeviceProperties {
  const char* name;
};

namespace runtime {

enum Error_t : std::uint8_t {
  Success,
  Injected,
  OutOfMemory,
  BadLaunch,
  DivergentBarrier,
  Misaligned
};
enum MemcpyKind : std::uint8_t { MemcpyHostToDevice, MemcpyDeviceToHost };
using Stream_t = Schedule*;

const char* GetErrorString(Error_t error);
Error_t GetLastError();
Error_t GetDeviceCount(int* count);
Error_t GetDevice(int* index);
Error_t SetDevice(int index);
Error_t GetDeviceProperties(DeviceProperties* properties, int index);
Error_t Malloc(void** memory, std::size_t bytes);
Error_t Free(void* memory);
Error_t MemcpyAsync(void* to, const void* from, std::size_t bytes, MemcpyKind kind,
                    Stream_t stream);
Error_t MemsetAsync(void* memory, int value, std::size_t bytes, Stream_t stream);
Error_t StreamSynchronize(Stream_t stream);
Error_t Launch(const std::function<void()>& kernel, unsigned blocks, unsigned threads,
               Stream_t stream);

}  // namespace runtime

template <class... Parameters>
auto start_kernel(void (*kernel)(Parameters...), unsigned blocks, unsigned threads,
                  Schedule* stream, Parameters... arguments) {
  return runtime::Launch([&] { kernel(arguments...); }, blocks, threads, stream);
}

inline constexpr int kWidestWarp = 64;

void barrier(int line);
bool any_in_block(bool condition);
bool any_in_warp(bool condition);
std::uint32_t shuffle_word(std::uint32_t word, int thread);
bool has_vector_atomics();  // with warps of 32, so that the two widths also take both ways
void atomic_add_four(float* address, const float (&terms)[4]);
void* shared_memory(std::size_t bytes);  // exactly that much, holding rubbish
void count_atomic(const void* address);
void require_aligned(const void* address, std::size_t bytes);  // or else the launch fails

template <class T, class Combine>
T atomic(T* address, T value, const Combine& combine) {
  count_atomic(address);
  return std::exchange(*address, T{combine(*address, value)});
}

template <class T>
T atomicAdd(T* address, T value) {
  return atomic(address, value, std::plus<T>());
}
template <class T>
void atomicOr(T* address, T value) {
  atomic(address, value, std::bit_or<T>());
}
inline float atomicExch(float* address, float value) {
  return atomic(address, value, [](float /*old*/, float given) { return given; });
}
inline void atomicMin(int* address, int value) { atomic(address, value, std::ranges::min); }
inline void atomicMax(int* address, int value) { atomic(address, value, std::ranges::max); }
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __ffs(unsigned bits) { return bits == 0 ? 0 : std::countr_zero(bits) + 1; }
inline unsigned __umulhi(unsigned first, unsigned second) {
  return (std::uint64_t{first} * second) >> 32;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming,
// bugprone-macro-parentheses)

struct alignas(8) Word64 {
  std::array<std::byte, 8> bytes;
};
struct alignas(16) Word128 {
  std::array<std::byte, 16> bytes;
};

template <class Word>
Word read_only_word(const Word* address) {
  require_aligned(address, alignof(Word));
  Word word;
  std::memcpy(&word, address, sizeof(word));
  return word;
}

template <class T>
const T* advanced(const T* pointer, int offset) {
  return pointer + offset;
}

inline std::string driver_trouble(runtime::Error_t /*status*/) { return {}; }
inline bool has_no_device() { return false; }
inline void choose_no_device() {}
inline unsigned unhoisted(unsigned bits) { return bits; }
template <class T>
const T& reread(const T& argument) {
  return argument;  // NOLINT(bugprone-return-const-ref-from-parameter): a kernel holds it
}
inline float half_to_float(std::uint16_t bits) { return widen<float>(static_cast<Float16>(bits)); }
inline std::uint16_t float_to_half(float value) {
  return static_cast<std::uint16_t>(narrow<Float16>(value));
}

}  // namespace gridwarp::harness
