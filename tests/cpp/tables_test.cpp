#include <cmath>

#include "conformance/tolerance.h"
#include "helpers.h"
#include "reference/embedding_bag.h"

namespace gridwarp::testing {
namespace {

ConstView integers(const std::vector<std::int64_t>& values) {
  return {values.data(), DType::int64, {std::ssize(values)}};
}

TEST(Tables, EachIndexIsCheckedAgainstItsOwnTableBeforeAnyUpdate) {
  const Array large = constant({9, 2}, 1);
  const Array small = constant({3, 4}, 1);
  const std::vector<Table> tables{{large.view()}, {small.view()}};
  const std::vector<TableGradient> updates{{.update = TableUpdate{large.view()}},
                                           {.update = TableUpdate{small.view()}}};
  const std::vector<std::int64_t> offsets{0, 2, 4};
  const std::vector<std::int64_t> indices{8, 0, 2, 3};
  expect_error<IndexError>("index 3 is 3, but table 1 has 3 rows", [&] {
    embedding_bags_backward(constant({1, 6}, 1).view(), tables,
                            {integers(indices), integers(offsets)}, {updates});
  });
  EXPECT_TRUE(large.has_same_bytes(constant({9, 2}, 1)));
}

TEST(Tables, ATableThatStandsTwiceCannotBeUpdated) {
  const Array table = constant({3, 2}, 1);
  const std::vector<Table> tables(2, {table.view()});
  const std::vector<TableGradient> updates(2, {.update = TableUpdate{table.view()}});
  const std::vector<std::int64_t> offsets{0, 1, 2};
  const std::vector<std::int64_t> indices{0, 0};
  expect_error("table 0 overlaps table 1", [&] {
    embedding_bags_backward(constant({1, 4}, 1).view(), tables,
                            {integers(indices), integers(offsets)}, {updates});
  });
}

TEST(Tables, PaddingIsDroppedAlikeOnAnyNumberOfThreads) {
  constexpr std::int64_t kIndices = 240'000;
  Random random(3);
  const Array table = uniform({5, 3}, 1, random);
  // Long runs of padding and of empty bags, so that some lie across the ends of chunks.
  std::vector<std::int64_t> indices(kIndices);
  for (std::int64_t at = 0; at < kIndices; ++at)
    indices[at] = (at + 10'000) / 20'000 % 4 == 0 ? 0 : random.below(5);
  std::vector<std::int64_t> offsets;
  for (std::int64_t start = 0; start <= kIndices; start += random.pick({0, 20, 20}))
    offsets.push_back(start);
  const Array weights = uniform({kIndices}, 1, random);
  const Bags bags{integers(indices), integers(offsets), weights.view()};
  const EmbeddingBagOptions options{.padding_idx = 0};
  const Array upstream = uniform({std::ssize(offsets), 3}, 1, random);
  const auto exact = reference::embedding_bag(table.view(), bags, upstream.view(), options);
  for (const int threads : {1, 2, 3, 6}) {
    PlainExecutor executor(threads);
    const Array output = blank(upstream.view().shape);
    const Array gradient = blank({5, 3});
    embedding_bag(table.view(), bags, {output.view()}, options, {&executor});
    embedding_bag_backward(upstream.view(), table.view(), bags, {}, {gradient.view()}, options,
                           {&executor});
    for (const auto& [sums, result] :
         {std::pair(&exact.output, &output), std::pair(&exact.grad_weight, &gradient)}) {
      const conformance::Expected expected(*sums, DType::float32, DType::float32);
      EXPECT_EQ(expected.mismatch(result->view()), "") << threads;
    }
  }
}

TEST(Quantize, ARefusalWritesNothing) {
  const Array weight(DType::float32, {3, 2}, Layout::contiguous,
                     [](std::int64_t at) { return at == 5 ? std::nan("") : 1; });
  const Array packed = blank({3, 10}, DType::uint8);
  expect_error("weight has nan in row 2, column 1",
               [&] { quantize(weight.view(), 8, packed.view()); });
  EXPECT_TRUE(packed.has_same_bytes(blank({3, 10}, DType::uint8)));
}

}  // namespace
}  // namespace gridwarp::testing
