#include <atomic>

#include "cpu/embedding_bag.h"
#include "helpers.h"

namespace gridwarp::testing {
namespace {

Array integers(const std::vector<double>& values, DType dtype = DType::int64) {
  return {
      dtype, {std::ssize(values)}, Layout::contiguous, [&](std::int64_t at) { return values[at]; }};
}

void expect_refused_everywhere(const std::string& text, const std::vector<double>& indices,
                               const std::vector<double>& offsets) {
  const Array table = constant({4, 2}, 9);
  const Array index_array = integers(indices);
  const Array offset_array = integers(offsets, DType::int32);
  const Bags bags{index_array.view(), offset_array.view()};
  const Dims shape{std::ssize(offsets), 2};
  const Array output = blank(shape);
  const Array gradient = blank({4, 2});
  expect_error<IndexError>(text, [&] { embedding_bag(table.view(), bags, {output.view()}); });
  expect_error<IndexError>(text, [&] {
    embedding_bag_backward(constant(shape, 1).view(), table.view(), bags, {}, {gradient.view()});
  });
  expect_error<IndexError>(text, [&] { embedding_bag_renorm(table.view(), bags, 1); });
  EXPECT_TRUE(output.has_same_bytes(blank(shape)));
  EXPECT_TRUE(gradient.has_same_bytes(blank({4, 2})));
  EXPECT_TRUE(table.has_same_bytes(constant({4, 2}, 9)));
}

TEST(Bags, ABadIndexOrOffsetIsNamedAndNothingIsWritten) {
  expect_refused_everywhere("index 2 is 4, but weight has 4 rows", {0, 1, 4}, {0});
  expect_refused_everywhere("index 1 is -1", {0, -1}, {0, 1});
  expect_refused_everywhere("index 0 is -9223372036854775808", {-0x1p63}, {0});
  expect_refused_everywhere("offset 0 is 1", {0, 1}, {1});
  expect_refused_everywhere("offset 2 is 1", {0, 1, 2, 3}, {0, 3, 1});
  expect_refused_everywhere("offset 1 is 3, beyond the 2 indices", {0, 1}, {0, 3});
}

TEST(Bags, AnyIndicesAndOffsetsAreRefusedOrServed) {
  Random random(7);
  const Array table = constant({5, 3}, 1);
  int served = 0;
  for (int round = 0; round < 2000; ++round) {
    const auto draw = [&](std::int64_t count, std::int64_t end) {
      std::vector<double> values(count);
      for (double& value : values) {
        value = random.below(12) == 0 ? random.pick({-1.0, 0x1p31, -0x1p63, 0x1p62})
                                      : static_cast<double>(random.below(end));
      }
      return integers(values, random.pick({DType::int32, DType::int64}));
    };
    const Array indices = draw(random.below(5), 6);
    const Array offsets = draw(random.below(4), random.pick({1, 2, 5}));
    const Bags bags{indices.view(), offsets.view()};
    const EmbeddingBagOptions options{random.pick({BagMode::sum, BagMode::max}),
                                      random.below(2) == 0};
    try {
      const Array output = blank(embedding_bag_output_shape(table.view(), bags, options));
      const Array gradient = blank({5, 3});
      embedding_bag(table.view(), bags, {output.view()}, options);
      embedding_bag_backward(output.view(), table.view(), bags, {}, {gradient.view()}, options);
      ASSERT_TRUE(output.guard_is_intact() && gradient.guard_is_intact());
      for (const double value : values_of(output)) ASSERT_TRUE(value >= 0 && value <= 4);
      ++served;
    } catch (const ArgumentError&) {
      continue;
    }
  }
  EXPECT_GT(served, 200);
  EXPECT_LT(served, 1800);
}

TEST(Bags, Int32OutputsMustHoldTheirValues) {
  const float zero = 0;
  const ConstView table{&zero, DType::float32, {std::int64_t{1} << 32, 1}, {0, 0}};
  expect_error<TypeError>("max_indices has type int32", [&] {
    embedding_bag(table, {constant({1, 1}, 0, DType::int64).view()},
                  {.max_indices = blank({1, 1}, DType::int32).view()}, {BagMode::max});
  });
}

std::atomic<std::int64_t> most_terms = 0;

void measure_pool(const cpu::PoolJob<float>& job, std::int64_t first, std::int64_t end) {
  most_terms = std::max(most_terms.load(), job.segments.starts[end] - job.segments.starts[first]);
  cpu::kernels_for({}).float32.bags.pool(job, first, end);
}

TEST(Bags, OneHugeBagOrOneHotRowIsSharedAmongTasks) {
  constexpr std::int64_t kIndices = 200'000;
  const Array table = constant({3, 32}, 1);
  const Array indices = constant({kIndices}, 1, DType::int64);
  const Array output = blank({1, 32});
  const Array gradient = blank({3, 32});
  const auto matrix = [](const Array& array) {
    return dense_matrix(array.view().data, DType::float32, 32);
  };
  const Pooling pooling{
      .rows = 3,
      .columns = 32,
      .bags = 1,
      .table = matrix(table),
      .indices = {static_cast<std::byte*>(indices.view().data), DType::int64, kIndices}};
  cpu::Kernels measuring = cpu::kernels_for({});
  measuring.float32.bags.pool = measure_pool;
  PlainExecutor one_thread(1);
  const cpu::Machine machine{measuring, cpu::Threads({.executor = &one_thread})};

  cpu::embedding_bag(pooling, {matrix(output)}, machine);
  cpu::embedding_bag_backward(pooling, matrix(constant({1, 32}, 1)), {}, {matrix(gradient)},
                              machine);
  EXPECT_EQ(values_of(output)[0], kIndices);
  EXPECT_EQ(values_of(gradient)[32], kIndices);
  EXPECT_GT(most_terms, 0);
  EXPECT_LE(most_terms, kIndices / 32);
}

}  // namespace
}  // namespace gridwarp::testing
