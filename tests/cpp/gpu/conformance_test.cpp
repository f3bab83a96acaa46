#include <array>

#include "fixture.h"
#include "fuzz/calls.h"

namespace gridwarp::testing {
namespace {

class GpuConformance : public OnHarness, public ::testing::WithParamInterface<int> {};

TEST_P(GpuConformance, BothThreadOrdersMeetTheReferenceAndShuffledBlocksGiveEqualBits) {
  std::vector<conformance::Target> targets = conformance::targets_on(kGpu);
  // The first two are deterministic, and the forced strategies run on the other two. Each kernel
  // gets both orders over neighbouring shards, and both widths of warp over four.
  const bool flip = GetParam() % 2 == 1;
  const unsigned width = GetParam() / 2 % 2 == 0 ? 32 : 64;
  std::array<harness::Schedule, 4> schedules{
      {{flip, 0, width}, {!flip, 5, 96 - width}, {!flip, 7, width}, {flip, 0, 96 - width}}};
  ASSERT_EQ(targets.size(), schedules.size());
  for (std::size_t index = 0; index < targets.size(); ++index)
    targets[index].context.stream = &schedules[index];
  expect_conformance(targets, GetParam(), /*is_emulated=*/true);
}

TEST_F(OnHarness, FuzzedOperators) {
  for_each_seed(700, [&](std::uint64_t seed) {
    probe.forced = static_cast<Strategy>(seed % kStrategyNames.size());
    fuzz_operators(seed, staged());
  });
}

INSTANTIATE_TEST_SUITE_P(Shard, GpuConformance, ::testing::Range(0, kShards));

}  // namespace
}  // namespace gridwarp::testing
