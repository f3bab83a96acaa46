// Loads from a place of its own for each lane. Gather instructions need a load for each element,
// where adjacent ones can share one, and many processors run them slowly besides.
#pragma once

#include "cpu/kernels/simd-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
// The 16 bytes at address(first), address(first + 1) and so on.
template <class Tag, class Address>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const Address& address, int first = 0) {
  constexpr int kBlocks = hn::MaxLanes(Tag()) / kLeastLanes<hn::TFromD<Tag>>;
  if constexpr (kBlocks == 1) {
    hn::Vec<Tag> block = hn::Zero(tag);
    std::memcpy(&block.raw, address(first), sizeof(block.raw));
    return block;
  } else {
    const hn::Half<Tag> half;
    return Combine(tag, load_blocks(half, address, first + kBlocks / 2),
                   load_blocks(half, address, first));
  }
}
#endif

// One element for each lane, from *address(lane).
template <class Tag, class Address>
HWY_INLINE hn::Vec<Tag> load_singly(Tag tag, const Address& address, int first = 0) {
  constexpr int kCount = hn::MaxLanes(Tag());
  if constexpr (kCount <= kLeastLanes<hn::TFromD<Tag>>) {
    // As the compiler's own vector, which it fills by inserting, and not by way of memory.
    auto vector = hn::Zero(tag);
    if constexpr (kCount == 4)
      vector.raw = decltype(vector.raw){*address(first), *address(first + 1), *address(first + 2),
                                        *address(first + 3)};
    if constexpr (kCount == 2)
      vector.raw = decltype(vector.raw){*address(first), *address(first + 1)};
    if constexpr (kCount == 1) vector = hn::Set(tag, *address(first));
    return vector;
  } else {
    const hn::Half<Tag> half;
    return Combine(tag, load_singly(half, address, first + kCount / 2),
                   load_singly(half, address, first));
  }
}

// elements[k] has address(lane)[k] in each lane. Every load is of 16 bytes, so 8 bytes come with
// those after them or, for `ends_load`, before them. The caller must know that these exist.
template <class T, int kCount, class Address>
HWY_INLINE void load_adjacent(const Address& address, bool ends_load, Vec<T> (&elements)[kCount]) {
  const auto bytes = [&](int lane) GRIDWARP_INLINE {
    return reinterpret_cast<const std::byte*>(address(lane));
  };
#if HWY_TARGET == HWY_SCALAR
  static_cast<void>(ends_load);
  for (int index = 0; index < kCount; ++index)
    std::memcpy(&elements[index].raw, bytes(0) + index * sizeof(T), sizeof(T));
#else
  constexpr int kSide = kLeastLanes<T>;
  constexpr int kTaken = std::min(kSide, kCount);
  const int lead = ends_load ? kSide - kTaken : 0;
  GRIDWARP_UNROLL
  for (int first = 0; first < kCount; first += kSide) {
    Vec<T> square[kSide];
    GRIDWARP_UNROLL
    for (int row = 0; row < kSide; ++row) {
      square[row] = load_blocks(Full<T>(), [&](int block) GRIDWARP_INLINE {
        return bytes(block * kSide + row) + (first - lead) * int{sizeof(T)};
      });
    }
    transpose_blocks(Full<T>(), square);
    GRIDWARP_UNROLL
    for (int index = 0; index < kTaken; ++index) elements[first + index] = square[lead + index];
  }
#endif
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
