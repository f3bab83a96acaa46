// A device whose memory is the heap.
#include <array>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "fibers.h"
#include "harness.h"

namespace gridwarp::harness {
namespace {

constexpr int kRubbish = 0xEF;
constexpr std::size_t kSharedLimit = 48 << 10;
constexpr std::size_t kMemoryLimit = std::size_t{1} << 33;

Schedule default_stream;
Schedule* launching = nullptr;
std::vector<std::byte> block_memory;
std::int64_t allocations = 0;
bool was_misaligned = false;

Schedule& schedule_of(Schedule* stream) { return stream == nullptr ? default_stream : *stream; }
bool fails(Schedule* stream) { return schedule_of(stream).calls_until_failure-- == 0; }

}  // namespace

std::int64_t allocations_made() { return allocations; }

void* shared_memory(std::size_t bytes) {
  if (block_memory.empty()) block_memory = std::vector<std::byte>(bytes, std::byte{kRubbish});
  return block_memory.data();
}

void count_atomic(const void* address) {
  const auto offset = reinterpret_cast<std::uintptr_t>(address) -
                      reinterpret_cast<std::uintptr_t>(block_memory.data());
  if (offset >= block_memory.size()) ++launching->global_atomics;
}

void require_aligned(const void* address, std::size_t bytes) {
  was_misaligned = was_misaligned || reinterpret_cast<std::uintptr_t>(address) % bytes != 0;
}

bool has_vector_atomics() { return launching->warp_size == 32; }

// It counts as four, as on a GPU that has no vector atomics.
void atomic_add_four(float* address, const float (&terms)[4]) {
  require_aligned(address, sizeof(terms));
  for (const float term : terms) atomicAdd(address++, term);
}

namespace runtime {

const char* GetErrorString(Error_t error) {
  constexpr std::array kTexts{"no error",
                              "an injected failure",
                              "out of memory",
                              "a launch beyond the limits",
                              "threads reached different barriers or shuffles",
                              "a misaligned address"};
  return kTexts.at(error);
}

Error_t GetLastError() { return Success; }
Error_t GetDeviceCount(int* count) { return *count = 1, Success; }
Error_t GetDevice(int* index) { return *index = 0, Success; }
Error_t SetDevice(int /*index*/) { return Success; }
Error_t GetDeviceProperties(DeviceProperties* properties, int /*index*/) {
  return properties->name = "harness", Success;
}

Error_t Malloc(void** memory, std::size_t bytes) {
  ++allocations;
  if (bytes > kMemoryLimit || posix_memalign(memory, 256, bytes) != 0) return OutOfMemory;
  std::memset(*memory, kRubbish, bytes);
  return Success;
}

Error_t Free(void* memory) { return std::free(memory), Success; }

Error_t MemcpyAsync(void* to, const void* from, std::size_t bytes, MemcpyKind /*kind*/,
                    Stream_t stream) {
  if (fails(stream)) return Injected;
  ++schedule_of(stream).waits_and_copies;
  return std::memcpy(to, from, bytes), Success;
}

Error_t MemsetAsync(void* memory, int value, std::size_t bytes, Stream_t stream) {
  if (fails(stream)) return Injected;
  return std::memset(memory, value, bytes), Success;
}

Error_t StreamSynchronize(Stream_t stream) {
  ++schedule_of(stream).waits_and_copies;
  return fails(stream) ? Injected : Success;
}

Error_t Launch(const std::function<void()>& kernel, unsigned blocks, unsigned threads,
               Stream_t stream) {
  if (fails(stream)) return Injected;
  if (blocks == 0 || threads == 0 || threads > 256) return BadLaunch;
  launching = &schedule_of(stream);
  ++launching->launches;
  std::vector<unsigned> order(blocks);
  std::iota(order.begin(), order.end(), 0);
  if (launching->block_seed != 0)
    std::shuffle(order.begin(), order.end(), std::mt19937_64(launching->block_seed));
  block_memory.clear();
  for (const unsigned block : order) {
    blockIdx.x = block;
    if (!block_memory.empty()) std::memset(block_memory.data(), kRubbish, block_memory.size());
    if (!run_block(kernel, threads, *launching)) return DivergentBarrier;
  }
  if (std::exchange(was_misaligned, false)) return Misaligned;
  return block_memory.size() > kSharedLimit ? BadLaunch : Success;
}

}  // namespace runtime
}  // namespace gridwarp::harness
