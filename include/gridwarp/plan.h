// The dispatches that make up a call on Vulkan or Metal. See docs/gpu.md.
//
// For such a device a view's `data` is a buffer handle, a VkBuffer or an id<MTLBuffer>, and its
// `byte_offset` is where element (0, ..., 0) lies in that buffer. The operator runs nothing: it
// adds its dispatches to Context::plan.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gridwarp/export.h"

namespace gridwarp {

// What a device can take. Every Vulkan and Metal device meets the defaults.
struct PlanLimits {
  std::size_t binding_bytes = std::size_t{1} << 27;
  std::size_t offset_alignment = 256;
  std::uint32_t groups_per_axis = 65535;
};

// A shader and its specialisation, which make one pipeline. Shaders and their constants are
// private to a release: do not store them.
struct Program {
  int shader = 0;
  std::array<std::int32_t, 3> constants{};  // by constant_id

  auto operator<=>(const Program&) const = default;
};

// Its size is a multiple of 4, and so may reach up to 3 bytes beyond the array.
struct Binding {
  void* buffer = nullptr;  // null: the scratch buffer
  std::size_t offset = 0;
  std::size_t size = 0;
};

inline constexpr int kGroupSize = 64;  // threads, all along x
inline constexpr int kParameterWords = 96;

// It must see what the dispatches before it have written.
struct Dispatch {
  Program program{};
  std::array<std::uint32_t, 3> groups{1, 1, 1};
  std::array<std::int32_t, kParameterWords> parameters{};  // binding 0, a uniform buffer
  std::vector<Binding> bindings{};                         // from binding 1, storage buffers
};

struct Plan {
  PlanLimits limits{};
  std::vector<Dispatch> dispatches{};
  std::size_t scratch_bytes = 0;  // the calls in one plan share it
};

// These throw DeviceError if the library was built without that form of the shaders. The entry
// points are `main` and `main0`.
GRIDWARP_API std::span<const std::uint32_t> spirv_of(const Program& program);
GRIDWARP_API std::string msl_of(const Program& program);  // with its constants filled in
GRIDWARP_API std::string_view name_of(const Program& program);

}  // namespace gridwarp
