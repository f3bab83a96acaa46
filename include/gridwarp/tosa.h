// grid_sample as one TOSA CUSTOM operator that carries a Vulkan shader, in the form that Arm's
// model converter takes. See docs/tosa.md. A build that lacks it throws DeviceError.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gridwarp/export.h"
#include "gridwarp/grid_sample.h"
#include "gridwarp/view.h"

namespace gridwarp::tosa {

inline constexpr std::string_view kDomain = "com.arm.VulkanCustomShader";
inline constexpr std::string_view kOperatorName = "gridwarp.grid_sample";

// How the shader sees one operand or result.
struct Resource {
  std::uint32_t set = 0;
  std::uint32_t binding = 0;
  std::string descriptor_type = "VK_DESCRIPTOR_TYPE_STORAGE_BUFFER";
  std::string format = "VK_FORMAT_R32_SFLOAT";

  bool operator==(const Resource&) const = default;
};

// The operator's implementation_attrs.
struct Payload {
  std::string entry_point = "main";
  std::array<std::uint32_t, 3> groups{1, 1, 1};  // "workgroup_sizes", which are dispatch counts
  std::vector<std::uint32_t> spirv{};
  std::vector<Resource> inputs{};
  std::vector<Resource> outputs{};

  bool operator==(const Payload&) const = default;
};

// The converter checks next to nothing, so these three do. They throw an ArgumentError that names
// the field of the JSON.
GRIDWARP_API void validate(const Payload& payload);
GRIDWARP_API std::string encode(const Payload& payload);
GRIDWARP_API Payload decode(std::string_view json);

// Dense, in C order.
struct Tensor {
  std::string name{};
  Dims shape{};
  DType dtype = DType::float32;
};

struct CustomOperator {
  std::vector<Tensor>
      inputs{};  // a graph that has no other operator must declare them in this order
  Tensor output{};
  Payload payload{};
};

// Fields are only ever added at the end.
struct GridSampleSpec {
  Dims input_shape{};  // (N, C, *S), or with channels_last (N, *S, C)
  Dims grid_shape{};   // (N, *P, D)
  GridSampleOptions options{};
  DType dtype = DType::float32;       // or float16
  DType grid_dtype = DType::float32;  // or float16
  bool channels_last = false;         // of the output too
  bool grid_first = false;            // among the operands
};

GRIDWARP_API CustomOperator lower_grid_sample(const GridSampleSpec& spec);

// A module with just that operator, as TOSA MLIR text.
GRIDWARP_API std::string to_mlir(const CustomOperator& custom);

}  // namespace gridwarp::tosa
