#include "shaders/library.h"

#include "gridwarp/error.h"
#include "gridwarp/plan.h"

namespace gridwarp {

#ifndef GRIDWARP_HAS_SHADERS
std::span<const shaders::Embedded> shaders::embedded() { return {}; }
#endif

namespace {

const shaders::Embedded& find(const Program& program) {
  const auto all = shaders::embedded();
  if (all.empty()) throw DeviceError("this build has no shaders, because glslc was not found");
  if (program.shader < 0 || program.shader >= std::ssize(all)) {
    throw ArgumentError("there is no shader " + std::to_string(program.shader));
  }
  return all[program.shader];
}

}  // namespace

std::string_view name_of(const Program& program) { return find(program).name; }
std::span<const std::uint32_t> spirv_of(const Program& program) { return find(program).spirv; }

std::string msl_of(const Program& program) {
  const std::string_view body = find(program).msl;
  if (body.empty())
    throw DeviceError("this build has no metal back end, because spirv-cross was not found");
  std::string text;
  for (std::size_t index = 0; index < program.constants.size(); ++index) {
    text += "#define GRIDWARP_CONSTANT_" + std::to_string(index) + ' ' +
            std::to_string(program.constants[index]) + '\n';
  }
  return text += body;
}

}  // namespace gridwarp
