// Launches kernels on a stream, and hands out scratch.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include "core/portable.h"
#include "gpu/platform.h"
#include "gridwarp/error.h"

namespace gridwarp::GRIDWARP_GPU {

using Stream = GRIDWARP_RUNTIME(Stream_t);

inline constexpr int kBlockThreads = 256;  // the most that a block has

inline void check(GRIDWARP_RUNTIME(Error_t) status, const char* action) {
  if (status == GRIDWARP_RUNTIME(Success)) return;
  (void)GRIDWARP_RUNTIME(GetLastError)();  // or the next caller would be blamed for it
  throw DeviceError(std::string("the GPU runtime could not ") + action + ": " +
                    GRIDWARP_RUNTIME(GetErrorString)(status));
}

// Where a thread is in its launch.
struct Thread {
  std::int64_t block;
  int index;
  int block_size;

  [[nodiscard]] GRIDWARP_DEVICE std::int64_t overall() const { return block * block_size + index; }
};

// A kernel is a struct of arguments with an operator(). It gets shared memory if it names a type
// Shared, which is not initialised. The bound of 1 block keeps nvcc from spilling to fit more.
template <class Kernel>
__global__ void __launch_bounds__(kBlockThreads, 1)
    entry(const GRIDWARP_IN_CONSTANT_MEMORY Kernel kernel, std::int64_t first_block) {
  const Thread thread{first_block + blockIdx.x, static_cast<int>(threadIdx.x),
                      static_cast<int>(blockDim.x)};
  if constexpr (requires { typename Kernel::Shared; }) {
    GRIDWARP_SHARED(typename Kernel::Shared, shared);
    GRIDWARP_FIRST_ARGUMENT(kernel)(thread, shared);
  } else {
    GRIDWARP_FIRST_ARGUMENT(kernel)(thread);
  }
}

class Queue {
 public:
  // This one launches nothing, and only counts the scratch that is taken.
  Queue() = default;
  Queue(Stream stream, std::byte* scratch) : stream_(stream), scratch_(scratch), is_live_(true) {}

  [[nodiscard]] std::size_t scratch_bytes() const { return taken_; }

  template <class T>
  T* take(std::int64_t count) {
    constexpr std::size_t kAlignment = 256;
    if (count == 0) return nullptr;
    const std::size_t offset = (taken_ + kAlignment - 1) / kAlignment * kAlignment;
    taken_ = offset + count * sizeof(T);
    return is_live_ ? reinterpret_cast<T*>(scratch_ + offset) : nullptr;
  }

  void zero(void* memory, std::size_t bytes) {
    if (!is_live_ || bytes == 0) return;
    check(GRIDWARP_RUNTIME(MemsetAsync)(memory, 0, bytes, stream_), "clear memory");
  }

  template <class T>
  T* take_zeroed(std::int64_t count) {
    T* const memory = take<T>(count);
    zero(memory, count * sizeof(T));
    return memory;
  }

  template <class Kernel>
  void launch(const Kernel& kernel, std::int64_t blocks, int threads = kBlockThreads) {
    constexpr std::int64_t kMostBlocks = 1 << 23;  // HIP takes fewer than 2^32 threads at once
    for (std::int64_t first = 0; is_live_ && first < blocks; first += kMostBlocks) {
      const auto count = static_cast<unsigned>(std::min(kMostBlocks, blocks - first));
      check(start_kernel(entry<Kernel>, count, threads, stream_, kernel, first), "launch a kernel");
    }
  }

  // With at least one thread for each of `count` things.
  template <class Kernel>
  void launch_over(const Kernel& kernel, std::int64_t count) {
    launch(kernel, divide_up(count, kBlockThreads));
  }

 private:
  Stream stream_{};
  std::byte* scratch_ = nullptr;
  std::size_t taken_ = 0;
  bool is_live_ = false;
};

}  // namespace gridwarp::GRIDWARP_GPU
