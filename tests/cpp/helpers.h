#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <functional>
#include <string>

#include "conformance/array.h"
#include "conformance/cases.h"
#include "conformance/plain_executor.h"
#include "conformance/random.h"
#include "gridwarp/gridwarp.h"
#include "reference/tensor.h"

namespace gridwarp::testing {

using conformance::Array;
using conformance::Layout;
using conformance::PlainExecutor;
using conformance::Random;

inline Array uniform(const Dims& shape, double bound, Random& random,
                     DType dtype = DType::float32) {
  return {dtype, shape, Layout::contiguous,
          [&](std::int64_t) { return random.between(-bound, bound); }};
}

inline Array constant(const Dims& shape, double value, DType dtype = DType::float32) {
  return {dtype, shape, Layout::contiguous, [=](std::int64_t) { return value; }};
}

inline Array blank(const Dims& shape, DType dtype = DType::float32) {
  return {dtype, shape, Layout::contiguous};
}

inline std::vector<double> values_of(const Array& array) {
  return reference::Tensor(ConstView(array.view())).values;
}

// `prefix` followed by `rank` copies of `side`, and then by `suffix` if it is not 0.
inline Dims cube(Dims prefix, int rank, std::int64_t side, std::int64_t suffix = 0) {
  for (int axis = 0; axis < rank; ++axis) prefix.push_back(side);
  if (suffix != 0) prefix.push_back(suffix);
  return prefix;
}

inline constexpr int kShards = 8;

// Runs one shard of the list of cases. An emulated target takes the pairwise subset, as all do
// under GRIDWARP_PAIRWISE=1, unless FULL=1.
inline void expect_conformance(const std::vector<conformance::Target>& targets, int shard,
                               bool is_emulated = false) {
  const char* const full = std::getenv("FULL");
  const bool is_pairwise = (is_emulated || std::getenv("GRIDWARP_PAIRWISE") != nullptr) &&
                           (full == nullptr || *full != '1');
  const auto cases =
      list_cases(is_pairwise ? conformance::Coverage::pairs : conformance::Coverage::all,
                 targets.front().kind());
  ASSERT_GT(cases.size(), 100U);
  for (std::size_t index = shard; index < cases.size(); index += kShards) {
    for (const std::string& failure : cases[index].run(targets)) {
      ADD_FAILURE() << cases[index].name() << '\n' << failure;
    }
  }
}

template <class Error = ArgumentError>
void expect_error(const std::string& text, const std::function<void()>& call) {
  try {
    call();
    ADD_FAILURE() << "no error, expected: " << text;
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find(text), std::string::npos) << error.what();
  }
}

}  // namespace gridwarp::testing
