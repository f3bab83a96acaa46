// A buffer has a handle and no address, but the argument checks and the descriptions of a call work
// with addresses. So each buffer is given a range of made-up ones, which are never followed.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "gridwarp/error.h"

namespace gridwarp::shaders {

class Buffers {
 public:
  struct Location {
    void* handle;
    std::size_t offset;
  };

  // A null handle is the scratch buffer.
  std::byte* address_of(void* handle, std::size_t offset) {
    if (offset >= kMostBytes)
      throw ArgumentError("byte_offset is " + std::to_string(offset) + ", which overflows");
    const auto slot =
        static_cast<std::uintptr_t>(std::ranges::find(handles_, handle) - handles_.begin());
    if (slot == handles_.size()) handles_.push_back(handle);
    return reinterpret_cast<std::byte*>((2 * slot + 1) * kMostBytes + offset);
  }

  [[nodiscard]] Location locate(const std::byte* address) const {
    const std::uintptr_t range = reinterpret_cast<std::uintptr_t>(address) / kMostBytes;
    if (range % 2 == 0 || range / 2 >= handles_.size())
      throw ArgumentError("an array reaches outside its buffer");
    return {handles_[range / 2], reinterpret_cast<std::uintptr_t>(address) % kMostBytes};
  }

 private:
  static constexpr std::uintptr_t kMostBytes = std::uintptr_t{1} << (sizeof(void*) == 8 ? 44 : 27);

  std::vector<void*> handles_;
};

}  // namespace gridwarp::shaders
