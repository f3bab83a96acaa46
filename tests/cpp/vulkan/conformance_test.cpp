#include "fixture.h"

namespace gridwarp::testing {
namespace {

using VulkanConformance = OnVulkan;

TEST_F(VulkanConformance, EveryCaseMeetsTheReference) {
  for (int shard = 0; shard < kShards; ++shard)
    expect_conformance(conformance::targets_on(kVulkan), shard);
  const char* const width = std::getenv("LP_NATIVE_VECTOR_WIDTH");
  if (width != nullptr && watch().lavapipe_subgroup_size != 0) {
    EXPECT_EQ(32 * watch().lavapipe_subgroup_size, std::stoi(width));
  }
}

}  // namespace
}  // namespace gridwarp::testing
