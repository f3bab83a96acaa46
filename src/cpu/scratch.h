#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <type_traits>

namespace gridwarp::cpu {

inline constexpr std::size_t kCacheLine = 64;

// Starts to load a line into the L2 cache. Any address will do, so it is given as a number.
[[gnu::always_inline]] inline void prefetch(std::uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

// The same for a range. Unless it starts a line, its last line may be left out.
[[gnu::always_inline]] inline void prefetch_lines(std::uintptr_t address, std::int64_t bytes) {
#pragma GCC unroll 16
  for (std::int64_t at = 0; at < bytes; at += kCacheLine) prefetch(address + at);
}

// Asks the system to back a fresh buffer with huge pages, which makes its first touch several times
// cheaper. Does nothing for a small buffer, or where there is no such request.
void advise_huge_pages(void* data, std::size_t bytes);

// Huge pages are wasted on room of which little is touched.
enum class Pages : std::uint8_t { huge, small };

// An uninitialised array that starts on a cache line.
template <class T>
class Scratch {
  static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= kCacheLine);

 public:
  Scratch() = default;
  explicit Scratch(std::int64_t count, Pages pages = Pages::huge) {
    // Aligned by hand: glibc's aligned allocator fragments its heap when it is called repeatedly.
    std::size_t space = count * sizeof(T) + kCacheLine;
    memory_ = std::make_unique_for_overwrite<std::byte[]>(space);
    void* start = memory_.get();
    data_ = static_cast<T*>(std::align(kCacheLine, count * sizeof(T), start, space));
    if (pages == Pages::huge) advise_huge_pages(data_, space);
    std::uninitialized_default_construct_n(data_, count);
  }

  [[nodiscard]] T* data() const { return data_; }
  T& operator[](std::int64_t index) const { return data_[index]; }

 private:
  std::unique_ptr<std::byte[]> memory_;
  T* data_ = nullptr;
};

}  // namespace gridwarp::cpu
