#include <array>

#include "fixture.h"
#include "fuzz/calls.h"

namespace gridwarp::testing {
namespace {

class GpuConformance : public OnHarness, public ::testing::WithParamInterface<int> {};

TEST_P(GpuConformance, BothThreadOrdersMeetTheReferenceAndShuffledBlocksGiveEqualBits) {
  std::vector<conformance::Target> targets = conformance::targets_on(kGpu);
  // The first two are deterministic. Each kernel gets both orders over neighbouring shards.
  const bool flip = GetParam() % 2 == 1;
  std::array<harness::Schedule, 4> schedules{{{flip, 0}, {!flip, 5}, {!flip, 7}, {flip, 0}}};
  ASSERT_EQ(targets.size(), schedules.size());
  for (std::size_t index = 0; index < targets.size(); ++index)
    targets[index].context.stream = &schedules[index];
  expect_conformance(targets, GetParam(), /*is_emulated=*/true);
}

TEST_F(OnHarness, FuzzedOperators) {
  for_each_seed(200, [&](std::uint64_t seed) { fuzz_operators(seed, staged()); });
}

INSTANTIATE_TEST_SUITE_P(Shard, GpuConformance, ::testing::Range(0, kShards));

}  // namespace
}  // namespace gridwarp::testing
