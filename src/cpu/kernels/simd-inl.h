// The vector vocabulary of the kernels, on top of Highway.
#pragma once

#define GRIDWARP_UNROLL _Pragma("GCC unroll 16")
#define GRIDWARP_INLINE __attribute__((always_inline))

namespace gridwarp::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Full = hn::ScalableTag<T>;
template <class T>
using Vec = hn::Vec<Full<T>>;
template <class T>
constexpr int kLanes = static_cast<int>(hn::MaxLanes(Full<T>()));

// Highway's own conversions mistake infinities where they have no instruction to use.
constexpr bool kHasHalfInstructions = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

// The narrowest vector that is worth transposing.
template <class T>
constexpr int kLeastLanes = 16 / sizeof(T);

template <int kValue>
using Constant = std::integral_constant<int, kValue>;

// Calls visit(Constant<0>()) to visit(Constant<kCount - 1>()).
template <int kCount, class Visit>
HWY_INLINE void repeat(const Visit& visit) {
  if constexpr (kCount > 1) repeat<kCount - 1>(visit);
  visit(Constant<kCount - 1>());
}

template <class T>
HWY_INLINE Vec<T> load(const T* from) {
  return hn::LoadU(Full<T>(), from);
}

template <class T>
HWY_INLINE void store(Vec<T> value, T* to) {
  hn::StoreU(value, Full<T>(), to);
}

// From the tag's own type, from float32 to float64, or from 16 bits to float32.
template <class Tag, class T>
HWY_INLINE hn::Vec<Tag> load_widened(Tag tag, const T* from) {
  using Real = hn::TFromD<Tag>;
  if constexpr (std::is_same_v<T, Real>) {
    return hn::LoadU(tag, from);
  } else if constexpr (std::is_same_v<T, float>) {
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<float, Tag>(), from));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const auto bits =
        hn::LoadU(hn::Rebind<std::uint16_t, Tag>(), reinterpret_cast<const std::uint16_t*>(from));
    return hn::BitCast(tag,
                       hn::ShiftLeft<16>(hn::PromoteTo(hn::Rebind<std::uint32_t, Tag>(), bits)));
  } else if constexpr (kHasHalfInstructions) {
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<hwy::float16_t, Tag>(),
                                        reinterpret_cast<const hwy::float16_t*>(from)));
  } else {
    Real values[hn::MaxLanes(Tag())];
    for (std::size_t lane = 0; lane < std::size(values); ++lane)
      values[lane] = widen<Real>(from[lane]);
    return hn::LoadU(tag, values);
  }
}

// Empty braces would not do: on NEON, a vector's constructor leaves it uninitialised.
template <class Vector, int kCount>
HWY_INLINE void set_to_zero(Vector (&vectors)[kCount]) {
  repeat<kCount>([&](auto index)
                     GRIDWARP_INLINE { vectors[index] = hn::Zero(hn::DFromV<Vector>()); });
}

// Hides where an address came from. GCC would otherwise keep one in memory for each lane and row of
// a loop, where a row's register and a lane's make any of them for free.
template <class Address>
HWY_INLINE Address opaque(Address address) {
  asm("" : "+r"(address));
  return address;
}

// The lane type that core/geometry.h asks for.
template <class T>
struct Simd {
  using Real = T;
  using Value = Vec<T>;
  using Mask = hn::Mask<Full<T>>;
  using Offsets = Vec<Offset<T>>;

  static HWY_INLINE Value splat(Real value) { return hn::Set(Full<T>(), value); }
  static HWY_INLINE Value floor(Value value) { return hn::Floor(value); }
  static HWY_INLINE Value abs(Value value) { return hn::Abs(value); }
  static HWY_INLINE Value min(Value a, Value b) { return hn::Min(a, b); }
  static HWY_INLINE Value max(Value a, Value b) { return hn::Max(a, b); }
  static HWY_INLINE Value mul_add(Value a, Value b, Value c) { return hn::MulAdd(a, b, c); }
  static HWY_INLINE Mask both(Mask a, Mask b) { return hn::And(a, b); }
  static HWY_INLINE Value select(Mask mask, Value yes, Value no) {
    return hn::IfThenElse(mask, yes, no);
  }

  // Masks are stored as 1 or 0, which scalar code can read too.
  static HWY_INLINE Value flag(Mask mask) { return hn::IfThenElseZero(mask, splat(1)); }
  static HWY_INLINE Mask is_set(Value flags) { return flags > splat(0); }

  static HWY_INLINE Offsets splat_offset(std::int64_t value) {
    return hn::Set(Full<Offset<T>>(), static_cast<Offset<T>>(value));
  }

  // For whole numbers below a third of kRoundingBias.
  static HWY_INLINE Offsets to_offset(Value whole) {
    const Full<Offset<T>> tag;
    const Value bias = splat(kRoundingBias<T>);
    return hn::BitCast(tag, whole + bias) - hn::BitCast(tag, bias);
  }

  static HWY_INLINE Offsets select_offset(Mask mask, Offsets yes, Offsets no) {
    return hn::IfThenElse(hn::RebindMask(Full<Offset<T>>(), mask), yes, no);
  }

  // Negative unless 0 <= offset <= last. Several of these are tested at once by way of Or.
  static HWY_INLINE Offsets range_sign(Offsets offset, Offsets last) {
    return hn::Or(offset, last - offset);
  }
  static HWY_INLINE Mask is_in_range(Offsets sign) {
    return hn::RebindMask(Full<T>(), sign > splat_offset(-1));
  }
  static HWY_INLINE Mask is_equal(Offsets a, Offsets b) {
    return hn::RebindMask(Full<T>(), a == b);
  }
  static HWY_INLINE bool all(Mask mask) { return hn::AllTrue(Full<T>(), mask); }
  static HWY_INLINE bool none(Mask mask) { return hn::AllFalse(Full<T>(), mask); }

  // Lane i gives bit i.
  static HWY_INLINE std::uint64_t bits(Mask mask) {
    std::uint64_t bits = 0;
    hn::StoreMaskBits(Full<T>(), mask, reinterpret_cast<std::uint8_t*>(&bits));
    return bits;
  }
};

// Transposes the square that kLeastLanes vectors have in each 16 bytes.
template <class Tag>
HWY_INLINE void transpose_blocks(Tag tag, hn::Vec<Tag>* vectors) {
  constexpr int kHalf = kLeastLanes<hn::TFromD<Tag>> / 2;
  GRIDWARP_UNROLL
  for (int round = 0; round < kHalf; ++round) {
    hn::Vec<Tag> mixed[2 * kHalf];
    GRIDWARP_UNROLL
    for (int index = 0; index < kHalf; ++index) {
      mixed[2 * index] = InterleaveLower(tag, vectors[index], vectors[index + kHalf]);
      mixed[2 * index + 1] = InterleaveUpper(tag, vectors[index], vectors[index + kHalf]);
    }
    GRIDWARP_UNROLL
    for (int index = 0; index < 2 * kHalf; ++index) vectors[index] = mixed[index];
  }
}

// Parting even and odd lanes is one instruction for every width but this.
template <class Tag>
constexpr bool kHasTwoBlocks = sizeof(hn::Vec<Tag>) == 32;

// Transposes a square of as many vectors as each has lanes.
template <class Tag, int kCount>
HWY_INLINE void transpose([[maybe_unused]] Tag tag, hn::Vec<Tag> (&vectors)[kCount]) {
  if constexpr (kHasTwoBlocks<Tag>) {
    transpose_blocks(tag, vectors);
    transpose_blocks(tag, vectors + kCount / 2);
    GRIDWARP_UNROLL
    for (int index = 0; index < kCount / 2; ++index) {
      const auto lower = ConcatLowerLower(tag, vectors[index + kCount / 2], vectors[index]);
      vectors[index + kCount / 2] =
          ConcatUpperUpper(tag, vectors[index + kCount / 2], vectors[index]);
      vectors[index] = lower;
    }
  } else if constexpr (kCount > 1) {
    GRIDWARP_UNROLL for (int span = 1; span < kCount; span *= 2) {
      hn::Vec<Tag> parted[kCount];
      GRIDWARP_UNROLL
      for (int pair = 0; pair < kCount / 2; ++pair) {
        parted[pair] = ConcatEven(tag, vectors[2 * pair + 1], vectors[2 * pair]);
        parted[pair + kCount / 2] = ConcatOdd(tag, vectors[2 * pair + 1], vectors[2 * pair]);
      }
      GRIDWARP_UNROLL
      for (int index = 0; index < kCount; ++index) vectors[index] = parted[index];
    }
  }
}

// Lane i of the result is the sum of the lanes of vectors[i]. Overwrites the vectors.
template <class Tag, int kCount>
HWY_INLINE hn::Vec<Tag> sum_each(Tag tag, hn::Vec<Tag> (&vectors)[kCount]) {
  if constexpr (kCount == 1) {
    return vectors[0];
  } else if constexpr (kHasTwoBlocks<Tag>) {
    GRIDWARP_UNROLL
    for (int first = 0; first < kCount; first += kCount / 2) {
      GRIDWARP_UNROLL
      for (int count = kCount / 4; count > 0; count /= 2) {
        GRIDWARP_UNROLL
        for (int at = first; at < first + count; ++at) {
          vectors[at] = InterleaveLower(tag, vectors[at], vectors[at + count]) +
                        InterleaveUpper(tag, vectors[at], vectors[at + count]);
        }
      }
    }
    return ConcatLowerLower(tag, vectors[kCount / 2], vectors[0]) +
           ConcatUpperUpper(tag, vectors[kCount / 2], vectors[0]);
  } else {
    GRIDWARP_UNROLL
    for (int count = kCount / 2; count > 0; count /= 2) {
      GRIDWARP_UNROLL
      for (int pair = 0; pair < count; ++pair) {
        vectors[pair] = ConcatEven(tag, vectors[2 * pair + 1], vectors[2 * pair]) +
                        ConcatOdd(tag, vectors[2 * pair + 1], vectors[2 * pair]);
      }
    }
    return vectors[0];
  }
}

template <class Tag, int kCount>
HWY_INLINE void load_interleaved(Tag tag, const hn::TFromD<Tag>* from, hn::Vec<Tag> (&v)[kCount]) {
  if constexpr (kCount == 1) v[0] = hn::LoadU(tag, from);
  if constexpr (kCount == 2) hn::LoadInterleaved2(tag, from, v[0], v[1]);
  if constexpr (kCount == 3) hn::LoadInterleaved3(tag, from, v[0], v[1], v[2]);
  if constexpr (kCount == 4) hn::LoadInterleaved4(tag, from, v[0], v[1], v[2], v[3]);
}

template <class Tag, int kCount>
HWY_INLINE void store_interleaved(Tag tag, const hn::Vec<Tag> (&v)[kCount], hn::TFromD<Tag>* to) {
  if constexpr (kCount == 1) hn::StoreU(v[0], tag, to);
  if constexpr (kCount == 2) hn::StoreInterleaved2(v[0], v[1], tag, to);
  if constexpr (kCount == 3) hn::StoreInterleaved3(v[0], v[1], v[2], tag, to);
  if constexpr (kCount == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], tag, to);
}

// Covers channels [first, count) with the widest vectors that fit, calling
// visit(Constant<width>(), first channel) for each. Returns the first channel left over.
template <class T, int kWidth = kLanes<T>, class Visit>
HWY_INLINE int for_each_channel_vector(int first, int count, const Visit& visit) {
  if constexpr (kWidth < kLeastLanes<T>) {
    return first;
  } else {
    for (; first + kWidth <= count; first += kWidth) visit(Constant<kWidth>(), first);
    return for_each_channel_vector<T, kWidth / 2>(first, count, visit);
  }
}

// Calls visit(Constant<value>()) for a value from 1 to kMost.
template <int kMost, class Visit>
HWY_INLINE decltype(auto) visit_up_to(int value, const Visit& visit) {
  if constexpr (kMost > 1) {
    if (value < kMost) return visit_up_to<kMost - 1>(value, visit);
  }
  assert(value == kMost);
  return visit(Constant<kMost>());
}

// Returns visit(Constant<rank>(), Filter()).
template <class Visit>
HWY_INLINE decltype(auto) visit_stencil(const Sampling& sampling, const Visit& visit) {
  return visit_filter(sampling.mode, [&](auto filter) {
    return visit_up_to<kMaxSpatialRank>(sampling.rank,
                                        [&](auto rank) { return visit(rank, filter); });
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
