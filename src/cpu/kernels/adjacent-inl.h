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
#if HWY_TARGET == HWY_AVX3
  } else if constexpr (kBlocks == 4) {
    // Four instructions, where joining the halves takes six.
    const auto block = [&](int index) GRIDWARP_INLINE {
      return load_blocks(hn::Full128<float>(), address, first + index).raw;
    };
    __m512 blocks = _mm512_castps128_ps512(block(0));
    blocks = _mm512_insertf32x4(blocks, block(1), 1);
    blocks = _mm512_insertf32x4(blocks, block(2), 2);
    return hn::BitCast(tag, Vec<float>{_mm512_insertf32x4(blocks, block(3), 3)});
#endif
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

#if HWY_TARGET != HWY_SCALAR
// Element number kIndex of those of type T that each lane of `words` has the bits of.
template <class T, int kIndex, class Real>
HWY_INLINE Vec<Real> unpack(Vec<Real> words) {
  using Word = hwy::MakeUnsigned<Real>;
  const Full<Word> tag;
  constexpr int kBits = 8 * sizeof(T);
  const auto bits = hn::BitCast(tag, words);
  const auto lowest = kIndex == 0 ? bits : hn::ShiftRight<kIndex * kBits>(bits);
  if constexpr (std::is_same_v<T, Real>) {
    return words;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr Word kMask = (Word{1} << kBits) - 1;
    const auto own =
        (kIndex + 1) * sizeof(T) == sizeof(Real) ? lowest : hn::And(lowest, hn::Set(tag, kMask));
    if constexpr (std::is_unsigned_v<T> && std::is_same_v<Real, float>)
      return hn::ConvertTo(Full<Real>(), hn::BitCast(Full<std::int32_t>(), own));
    // In the low bits of kRoundingBias, a whole number adds to it. The Xor also flips a sign bit,
    // which adds half of the type's range.
    const auto bias = hn::Set(Full<Real>(), kRoundingBias<Real> - std::numeric_limits<T>::min());
    return hn::Xor(hn::BitCast(Full<Real>(), own), bias) - bias;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return hn::BitCast(Full<Real>(), hn::ShiftLeft<kBits>(lowest));
  } else if constexpr (std::is_same_v<T, float> || kHasHalfInstructions) {
    using Stored = std::conditional_t<std::is_same_v<T, float>, float, hwy::float16_t>;
    const auto own =
        hn::TruncateTo(hn::Rebind<hwy::UnsignedFromSize<sizeof(T)>, Full<Real>>(), lowest);
    return hn::PromoteTo(Full<Real>(), hn::BitCast(hn::Rebind<Stored, Full<Real>>(), own));
  } else {
    Word lanes[kLanes<Real>];
    Real values[kLanes<Real>];
    store(lowest, lanes);
    for (int lane = 0; lane < kLanes<Real>; ++lane)
      values[lane] = widen<Real>(static_cast<T>(lanes[lane] & 0xFFFF));
    return load(values);
  }
}
#endif

// How many bytes Adjacent loads for a row of that many. All of them must be readable.
template <class Real>
constexpr int loaded_bytes(int bytes) {
  if (HWY_TARGET == HWY_AVX2 && std::is_same_v<Real, float> && bytes <= 8) return 8;
  return static_cast<int>(divide_up(bytes, 16)) * 16;
}

#if HWY_TARGET != HWY_SCALAR
// Under a sanitizer, a copy of these loads in each kernel would take many minutes to compile.
#if HWY_IS_ASAN || HWY_IS_TSAN
#define GRIDWARP_SHARED_IF_SANITIZED HWY_NOINLINE
#else
#define GRIDWARP_SHARED_IF_SANITIZED HWY_INLINE
#endif

// words[row * kLoads + load][k] gets word k of that load of 16 bytes, from each lane's own row.
template <int kRows, int kLoads, class Real, class T>
GRIDWARP_SHARED_IF_SANITIZED void load_words(const T* start, std::int64_t row_stride,
                                             const Offset<Real>* offsets,
                                             Vec<Real> (*words)[kLeastLanes<Real>]) {
  constexpr int kSide = kLeastLanes<Real>;
  const T* rows[kRows];
  GRIDWARP_UNROLL
  for (int row = 0; row < kRows; ++row) rows[row] = opaque(start + row * row_stride);
  // A few lanes at a time, and their offsets read anew, or those would not fit the registers.
  GRIDWARP_UNROLL
  for (int lane = 0; lane < kSide; ++lane) {
    offsets = opaque(offsets);
    repeat<kRows * kLoads>([&](auto index) GRIDWARP_INLINE {
      words[index][lane] = load_blocks(Full<Real>(), [&](int block) GRIDWARP_INLINE {
        return rows[index / kLoads] + offsets[block * kSide + lane] +
               index % kLoads * kLeastLanes<T>;
      });
    });
  }
  repeat<kRows * kLoads>([&](auto index)
                             GRIDWARP_INLINE { transpose_blocks(Full<Real>(), words[index]); });
}
#endif

#if HWY_TARGET == HWY_AVX2
// The same for rows of two words. These loads cross a third as many cache lines.
template <int kRows, class T>
GRIDWARP_SHARED_IF_SANITIZED void load_pairs(const T* start, std::int64_t row_stride,
                                             const std::int32_t* offsets, Vec<float> (*words)[4]) {
  const Full<double> tag;
  repeat<kRows>([&](auto row) GRIDWARP_INLINE {
    const T* const from = opaque(start + row * row_stride);
    const auto pair = [&](int lane) GRIDWARP_INLINE {
      double bits = 0;
      std::memcpy(&bits, from + offsets[lane], sizeof(bits));
      return hn::Set(tag, bits);
    };
    // Those of two lanes in each half.
    const auto pairs = [&](int lane) GRIDWARP_INLINE {
      return _mm256_castpd_ps(hn::ConcatUpperLower(tag, hn::OddEven(pair(lane + 5), pair(lane + 4)),
                                                   hn::OddEven(pair(lane + 1), pair(lane)))
                                  .raw);
    };
    const __m256 first = pairs(0);
    const __m256 second = pairs(2);
    words[row][0].raw = _mm256_shuffle_ps(first, second, _MM_SHUFFLE(2, 0, 2, 0));
    words[row][1].raw = _mm256_shuffle_ps(first, second, _MM_SHUFFLE(3, 1, 3, 1));
  });
}
#endif

// For kRows rows of each lane, kCount adjacent elements of type T. Each lane loads 8 or 16 bytes at
// a time, and a transposition then sorts their words into vectors.
template <class Real, class T, int kRows, int kCount>
class Adjacent {
 public:
  HWY_INLINE Adjacent(const T* start, std::int64_t row_stride, const Offset<Real>* offsets) {
#if HWY_TARGET == HWY_SCALAR
    for (int row = 0; row < kRows; ++row) elements_[row] = start + row * row_stride + offsets[0];
#else
    const auto* const bits = reinterpret_cast<const hwy::UnsignedFromSize<sizeof(T)>*>(start);
    if constexpr (kBytes == 8) {
#if HWY_TARGET == HWY_AVX2
      load_pairs<kRows>(bits, row_stride, offsets, words_);
#endif
    } else {
      load_words<kRows, kLoads, Real>(bits, row_stride, offsets, words_);
    }
#endif
  }

  template <int kIndex>
  [[nodiscard]] HWY_INLINE Vec<Real> element(int row) const {
#if HWY_TARGET == HWY_SCALAR
    return Simd<Real>::splat(widen<Real>(elements_[row][kIndex]));
#else
    constexpr int kWord = kIndex / kPerWord;
    return unpack<T, kIndex % kPerWord, Real>(words_[row * kLoads + kWord / kSide][kWord % kSide]);
#endif
  }

 private:
#if HWY_TARGET == HWY_SCALAR
  const T* elements_[kRows];
#else
  static constexpr int kSide = kLeastLanes<Real>;
  static constexpr int kPerWord = kLanes<hwy::UnsignedFromSize<sizeof(T)>> / kLanes<Real>;
  static constexpr int kBytes = loaded_bytes<Real>(kCount * sizeof(T));
  static constexpr int kLoads = divide_up(kBytes, 16);

  Vec<Real> words_[kRows * kLoads][kSide];
#endif
};

}  // namespace gridwarp::cpu::HWY_NAMESPACE
