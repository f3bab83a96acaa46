// Launches kernels on a stream, and hands out scratch.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include "core/portable.h"
#include "core/strategy.h"
#include "gpu/platform.h"
#include "gridwarp/context.h"
#include "gridwarp/error.h"

namespace gridwarp::GRIDWARP_GPU {

using Stream = GRIDWARP_RUNTIME(Stream_t);

inline constexpr int kBlockThreads = 256;       // the most that a block has
inline constexpr std::size_t kAlignment = 256;  // of device memory, as the runtimes allocate it
inline constexpr std::int64_t kThreadsToFillAGpu = 1 << 17;

// `reason` replaces the runtime's own words for a failure.
inline void check(GRIDWARP_RUNTIME(Error_t) status, const char* action,
                  const std::string& reason = {}) {
  if (status == GRIDWARP_RUNTIME(Success)) return;
  (void)GRIDWARP_RUNTIME(GetLastError)();  // or the next caller would be blamed for it
  throw DeviceError(std::string("the GPU runtime could not ") + action + ": " +
                    (reason.empty() ? GRIDWARP_RUNTIME(GetErrorString)(status) : reason));
}

// Where a thread is in its launch.
struct Thread {
  std::int64_t block;
  int index;
  int block_size;

  [[nodiscard]] GRIDWARP_DEVICE std::int64_t overall() const { return block * block_size + index; }
};

// How many full blocks of a kernel must fit on a multiprocessor, which limits its registers. A
// bound of 1 keeps nvcc from spilling to fit more.
template <class Kernel>
inline constexpr int kLeastBlocksOf = 1;

template <class Kernel>
  requires requires { Kernel::kLeastBlocks; }
inline constexpr int kLeastBlocksOf<Kernel> = Kernel::kLeastBlocks;

// A kernel is a struct of arguments with an operator(). It gets shared memory if it names a type
// Shared, which is not initialised.
template <class Kernel>
__global__ void __launch_bounds__(kBlockThreads, kLeastBlocksOf<Kernel>)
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

// Some strategies are only there for speed, and take scratch that the others do not.
enum class ScratchUse : std::uint8_t { fastest, least };

class Queue {
 public:
  // This one launches nothing, and only counts the scratch that is taken.
  Queue(const Context& context, ScratchUse use)
      : stream_(static_cast<Stream>(context.stream)), probe_(context.probe), use_(use) {}

  Queue(const Context& context, ScratchUse use, std::byte* scratch) : Queue(context, use) {
    scratch_ = scratch;
    is_live_ = true;
  }

  Queue(const Context& context, ScratchAllocator& allocator)
      : Queue(context, ScratchUse::fastest, nullptr) {
    allocator_ = &allocator;
  }

  [[nodiscard]] std::size_t scratch_bytes() const { return taken_; }
  [[nodiscard]] bool spares_scratch() const { return use_ == ScratchUse::least; }

  [[nodiscard]] std::optional<Strategy> forced_strategy() const {
    return probe_ == nullptr ? std::nullopt : probe_->forced;
  }

  // Returns the strategy, which the call is about to run.
  Strategy note(Strategy strategy) {
    if (is_live_ && probe_ != nullptr) probe_->note(strategy);
    return strategy;
  }

  template <class T>
  T* take(std::int64_t count) {
    if (count == 0) return nullptr;
    if (allocator_ != nullptr) return reinterpret_cast<T*>(allocator_->allocate(count * sizeof(T)));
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
  Stream stream_;
  StrategyProbe* probe_;
  ScratchUse use_;
  std::byte* scratch_ = nullptr;
  ScratchAllocator* allocator_ = nullptr;
  std::size_t taken_ = 0;
  bool is_live_ = false;
};

}  // namespace gridwarp::GRIDWARP_GPU
