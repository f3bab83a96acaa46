#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "conformance/array.h"
#include "conformance/cases.h"
#include "conformance/random.h"
#include "reference/embedding_bag.h"

namespace gridwarp::conformance {

struct EmbeddingBagCase {
  [[nodiscard]] Failures run(std::span<const Target> targets) const;

  std::uint64_t seed = 0;
  EmbeddingBagOptions options{};
  DType table_type = DType::float32;  // or that of its values, if it is quantized
  DType index_type = DType::int64;
  DType offset_type = DType::int64;
  std::optional<DType> weight_type{};
  Dims table_shape{};
  std::vector<std::int64_t> bag_sizes{};
  bool is_2d = false;              // then the sizes are equal
  std::int64_t stray_indices = 0;  // beyond the last offset, and out of range
  bool skewed = false;             // a few rows take most of the hits
  bool non_finite_data = false;
  Layout table_layout = Layout::contiguous;   // and its gradient's
  Layout output_layout = Layout::contiguous;  // and the upstream gradient's
  Layout index_layout = Layout::contiguous;   // and that of everything with one axis
};

inline Layout draw_table_layout(Random& random) {
  return random.pick({Layout::contiguous, Layout::contiguous, Layout::contiguous, Layout::cropped,
                      Layout::fortran, Layout::sliced, Layout::reversed});
}

// The rows of the gradient that some bag uses, and their numbers.
std::pair<reference::Tensor, reference::Sums> used_rows(const reference::EmbeddingBagResults& exact,
                                                        std::int64_t columns);

// The bytes of a quantized table with that many rows and columns. Its values are exact in float32,
// so that ties are the same for every arithmetic.
Array packed_table(const Dims& shape, int bits, Layout layout, Random& random);

std::vector<Case> embedding_bag_cases();
std::vector<Case> quantized_bag_cases();  // for the CPU

}  // namespace gridwarp::conformance
