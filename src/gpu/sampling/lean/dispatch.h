// Which filters the lean kernels have, and the way from a call to their template arguments.
#pragma once

#include <stdexcept>
#include <type_traits>

#include "core/boundary.h"
#include "core/element.h"
#include "core/filter.h"
#include "gpu/sampling/arrays.h"
#include "gpu/sampling/call.h"

namespace gridwarp::GRIDWARP_GPU {

// A thread holds all corners of a point in registers. The general kernels take any other filter.
template <class Filter>
constexpr bool has_lean_kernels(int rank) {
  if (std::is_same_v<Filter, Nearest> || std::is_same_v<Filter, Linear>) return rank > 1;
  return std::is_same_v<Filter, Cubic> && rank == 2;
}

// They need adjacent taps, so the rule may clamp the position, but not move each tap by itself.
template <class Filter>
constexpr bool has_lean_kernels(int rank, Padding padding) {
  return has_lean_kernels<Filter>(rank) &&
         (has_fill(padding) || (folds<Filter>(padding) && !is_periodic(padding)));
}

template <class T, class Visit>
void with_lean_filter(const Sampling& sampling, const Visit& visit) {
  with_rank(sampling.rank, [&](auto rank) {
    visit_filter(sampling.mode, [&](auto filter) {
      constexpr int kRank = decltype(rank)::value;
      using Filter = decltype(filter);
      if constexpr (has_lean_kernels<Filter>(kRank)) {
        visit.template operator()<T, kRank, Filter>();
      } else {
        throw std::logic_error("there is no lean kernel for this filter");
      }
    });
  });
}

// Calls visit<T, kRank, Filter>() for a call that suits the lean kernels.
template <class Visit>
void with_lean_constants(const SamplingCall& call, const Visit& visit) {
  switch (call.input.dtype) {
    case DType::float16: return with_lean_filter<Float16>(call.sampling, visit);
    case DType::bfloat16: return with_lean_filter<BFloat16>(call.sampling, visit);
    case DType::float32: return with_lean_filter<float>(call.sampling, visit);
    default: throw std::logic_error("there is no lean kernel for this type");
  }
}

// Calls visit<T, kRank, Filter, kChunk>(), where a thread asks for kChunk channels at once. Three
// is a colour picture or a field of vectors. More would not fit in registers, nor would wider
// filters.
template <class Visit>
void with_lean_chunk(const SamplingCall& call, const Visit& visit) {
  with_lean_constants(call, [&]<class T, int kRank, class Filter>() {
    constexpr int kChunk = Filter::kRadius == 1 ? 3 : 1;
    if (call.sampling.channels < kChunk) return visit.template operator()<T, kRank, Filter, 1>();
    visit.template operator()<T, kRank, Filter, kChunk>();
  });
}

}  // namespace gridwarp::GRIDWARP_GPU
