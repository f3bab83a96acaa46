// Chooses among the builds of the kernels.
#include <array>
#include <cstdlib>
#include <string>

#include "cpu/kernels.h"
#include "gridwarp/error.h"

namespace gridwarp {
namespace cpu {

// Each is defined by one build of kernels/table.cpp.
const Kernels& kernels_portable();
const Kernels& kernels_sse4();
const Kernels& kernels_avx2();
const Kernels& kernels_avx512();
const Kernels& kernels_neon();

}  // namespace cpu
namespace {

struct Build {
  Isa isa;
  const cpu::Kernels& (*kernels)();
};

bool processor_has(Isa isa) {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (isa == Isa::sse4) return __builtin_cpu_supports("sse4.2");
  // Every processor with AVX2 also has F16C, which not all compilers can ask about.
  if (isa == Isa::avx2) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __builtin_cpu_supports("bmi2");
  }
  if (isa == Isa::avx512) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  }
#endif
  return isa == Isa::portable || isa == Isa::neon;  // NEON is only built where it is a given
}

std::vector<Build> find_usable_builds() {
  std::vector<Build> builds{
#ifdef GRIDWARP_HAS_AVX512
      {Isa::avx512, cpu::kernels_avx512},
#endif
#ifdef GRIDWARP_HAS_AVX2
      {Isa::avx2, cpu::kernels_avx2},
#endif
#ifdef GRIDWARP_HAS_SSE4
      {Isa::sse4, cpu::kernels_sse4},
#endif
#ifdef GRIDWARP_HAS_NEON
      {Isa::neon, cpu::kernels_neon},
#endif
#ifdef GRIDWARP_HAS_PORTABLE
      {Isa::portable, cpu::kernels_portable},
#endif
  };
  std::erase_if(builds, [](const Build& build) { return !processor_has(build.isa); });
  return builds;
}

const std::vector<Build>& usable_builds() {
  static const std::vector<Build> kBuilds = find_usable_builds();
  return kBuilds;
}

const Build& build_named(std::string_view argument, std::string_view name) {
  for (const Build& build : usable_builds()) {
    if (name_of(build.isa) == name) return build;
  }
  std::string message =
      std::string(argument) + " is '" + std::string(name) + "', but here it can be";
  for (const Build& build : usable_builds()) (message += ' ') += name_of(build.isa);
  throw ArgumentError(message);
}

const Build& default_build() {
  static const Build kBuild = [] {
    if (usable_builds().empty()) throw DeviceError("this build has no kernels for this processor");
    const char* forced = std::getenv("GRIDWARP_ISA");
    const bool is_forced = forced != nullptr && *forced != '\0';
    return is_forced ? build_named("GRIDWARP_ISA", forced) : usable_builds().front();
  }();
  return kBuild;
}

}  // namespace

std::string_view name_of(Isa isa) {
  constexpr std::array<std::string_view, 5> kNames{"portable", "sse4", "avx2", "avx512", "neon"};
  const auto index = static_cast<std::size_t>(isa);
  return index < kNames.size() ? kNames[index] : "unknown";
}

std::vector<Isa> available_isas() {
  std::vector<Isa> isas;
  for (const Build& build : usable_builds()) isas.push_back(build.isa);
  return isas;
}

Isa default_isa() { return default_build().isa; }

const cpu::Kernels& cpu::kernels_for(const Context& context) {
  return (context.isa ? build_named("isa", name_of(*context.isa)) : default_build()).kernels();
}

}  // namespace gridwarp
