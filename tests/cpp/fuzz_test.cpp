#include "fuzz/calls.h"
#include "fuzz/tables.h"
#include "fuzz/text.h"

namespace gridwarp::testing {
namespace {

TEST(Fuzz, Operators) {
  const std::vector<Isa> isas = available_isas();
  for_each_seed(2000, [&](std::uint64_t seed) {
    Random random(~seed);
    StrategyProbe probe{.is_miniature = random.below(2) == 0};
    if (random.below(4) > 0) {
      probe.forced_on_cpu = {static_cast<CpuStrategy::Order>(random.below(3)),
                             static_cast<CpuStrategy::Reader>(random.below(5)),
                             static_cast<CpuStrategy::Accumulator>(random.below(4))};
    }
    fuzz_operators(seed, {.isa = isas[seed % isas.size()], .probe = &probe});
  });
}

TEST(Fuzz, Parts) {
  const std::vector<Isa> isas = available_isas();
  for_each_seed(2000, [&](std::uint64_t seed) {
    FuzzedCalls(seed, {.isa = isas[seed % isas.size()]}).call_parts();
  });
}

TEST(Fuzz, Tables) {
  const std::vector<Isa> isas = available_isas();
  for_each_seed(2000, [&](std::uint64_t seed) {
    FuzzedTables(seed, {.isa = isas[seed % isas.size()]}).call();
  });
}

TEST(Fuzz, DeviceNames) {
  for_each_seed(2000, [](std::uint64_t seed) {
    Random random(seed);
    try {
      const Device device = parse_device(mutated("vulkan:12", random));
      EXPECT_EQ(parse_device(name_of(device)).kind, device.kind);
      EXPECT_GE(device.index, 0);
    } catch (const ArgumentError& error) {
      EXPECT_NE(std::string(error.what()).find("device"), std::string::npos) << error.what();
    }
  });
}

}  // namespace
}  // namespace gridwarp::testing
