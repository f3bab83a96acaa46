#include "conformance/cases.h"
#include "conformance/judge.h"
#include "helpers.h"

namespace gridwarp::testing {
namespace {

class Conformance : public ::testing::TestWithParam<int> {};

TEST_P(Conformance, EveryTargetMeetsTheReference) {
  expect_conformance(conformance::targets_on({}), GetParam());
}

INSTANTIATE_TEST_SUITE_P(Shard, Conformance, ::testing::Range(0, kShards));

TEST(Judge, NoticesWrongValuesStrayWritesAndOtherBits) {
  reference::Sums one({1});
  one.add(0, 1, 1);
  const conformance::Expected expected(one, DType::float32, DType::float32);
  const auto holding = [](float value, int index = 0) {
    Array array = blank({1});
    static_cast<float*>(array.view().data)[0] = value;
    static_cast<float*>(array.view().data)[index] = value;
    return array;
  };
  const conformance::Target target{"target", "family", nullptr, {}};
  conformance::Judge judge;
  judge.check(target, "right", holding(1), expected);
  EXPECT_TRUE(judge.failures().empty());
  judge.check(target, "right", holding(1 + 0x1p-23F), expected);
  judge.check(target, "wrong", holding(1.00001F), expected);
  judge.check(target, "stray", holding(1, 1), expected);
  judge.check(target, "unwritten", blank({1}), expected);
  EXPECT_EQ(judge.failures().size(), 4U);
}

}  // namespace
}  // namespace gridwarp::testing
