#include "conformance/cases.h"
#include "conformance/grid_sample_case.h"
#include "conformance/judge.h"
#include "helpers.h"

namespace gridwarp::testing {
namespace {

class Conformance : public ::testing::TestWithParam<int> {};

TEST_P(Conformance, EveryTargetMeetsTheReference) {
  expect_conformance(conformance::targets_on({}), GetParam());
}

INSTANTIATE_TEST_SUITE_P(Shard, Conformance, ::testing::Range(0, kShards));

// Channels are cut into slabs, and those into strips of several lengths. The points fill more than
// one of the short blocks that many channels have, and end within a vector.
TEST(Channels, EveryMixOfStripsMeetsTheReference) {
  const auto targets = conformance::targets_on({});
  for (const int channels : {6, 15, 31, 63, 64, 71, 130}) {
    for (const Layout layout : {Layout::contiguous, Layout::channels_last}) {
      for (const DType dtype : {DType::float32, DType::float64}) {
        const conformance::GridSampleCase spec{.seed = static_cast<std::uint64_t>(channels),
                                               .data_type = dtype,
                                               .grid_type = dtype,
                                               .input_shape = {1, channels, 5, 6},
                                               .grid_shape = {1, 3, 89, 2},
                                               .input_layout = layout,
                                               .output_layout = layout,
                                               .fill_kind = conformance::FillKind::per_channel};
        EXPECT_EQ(spec.run(targets), conformance::Failures{}) << channels << " channels";
      }
    }
  }
}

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
