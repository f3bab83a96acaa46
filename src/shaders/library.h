// The shaders, as the build has embedded them.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "gridwarp/export.h"

namespace gridwarp::shaders {

// In the order of the list in cmake/shaders.cmake.
enum class Shader : std::uint8_t {
  gather,
  slope,
  exponents,
  scatter,
  settle,
  pull_back,
  convert,
  clear,
  bag_offsets,
  bag_indices,
  bag_sum,
  bag_max,
  bag_sort,
  bag_rows,
  bag_transpose,
  bag_dot,
};

struct Embedded {
  std::string_view name;
  std::span<const std::uint32_t> spirv;
  std::string_view msl;  // empty if SPIRV-Cross was not found
};

// Empty if the shader compiler was not found.
GRIDWARP_API std::span<const Embedded> embedded();

// The gather shader, with specialization constants in place of its parameters.
std::span<const std::uint32_t> embedded_for_baking(bool with_16_bit_storage);

}  // namespace gridwarp::shaders
