// embedding_bag on device arrays, whose indices the host cannot check.
#include <cmath>
#include <limits>

#include "fixture.h"

namespace gridwarp::testing {
namespace {

class GpuBags : public OnHarness {
 protected:
  static Array integers(const std::vector<double>& values) {
    return {DType::int64, {std::ssize(values)}, Layout::contiguous, [&](std::int64_t at) {
              return values[at];
            }};
  }

  Context with_scratch(std::size_t bytes) {
    scratch = std::vector<std::byte>(bytes, std::byte{0x7F});
    return {.stream = &schedule, .scratch = scratch, .fault = &fault, .probe = &probe};
  }

  // Forward and backward in every mode and strategy. A sanitizer sees any access outside the
  // arrays.
  void expect_fault(const std::vector<double>& index_values,
                    const std::vector<double>& offset_values, const std::string& text) {
    const Array indices = integers(index_values);
    const Array offsets = integers(offset_values);
    const Bags bags{on_gpu(indices), on_gpu(offsets)};
    for (int run = 0; run < 6; ++run) {
      probe.forced = run < 3 ? Strategy::whole : Strategy::pieces;
      const Context forcing{.probe = &probe};
      const EmbeddingBagOptions options{.mode = static_cast<BagMode>(run % 3), .padding_idx = 0};
      const Array output = blank({std::ssize(offset_values), 1});
      const Array gradient = blank({4, 1});
      const EmbeddingBagOutputs outputs{on_gpu(output)};
      const EmbeddingBagGradients gradients{on_gpu(gradient)};
      fault = 0;
      embedding_bag(on_gpu(table), bags, outputs, options,
                    with_scratch(embedding_bag_scratch_bytes(on_gpu(table), bags, outputs, options,
                                                             forcing)));
      expect_error<IndexError>(text, [&] { throw_if_fault(fault); });
      fault = 0;
      const std::size_t bytes = embedding_bag_backward_scratch_bytes(
          on_gpu(output), on_gpu(table), bags, {}, gradients, options, forcing);
      embedding_bag_backward(on_gpu(output), on_gpu(table), bags, {}, gradients, options,
                             with_scratch(bytes));
      expect_error<IndexError>(text, [&] { throw_if_fault(fault); });
      EXPECT_TRUE(output.guard_is_intact() && gradient.guard_is_intact());
    }
  }

  Array table{
      DType::float32, {4, 1}, Layout::contiguous, [](std::int64_t row) { return 1 << row; }};
  std::vector<std::byte> scratch;
  std::uint32_t fault = 0;
};

TEST_F(GpuBags, ABadIndexOrOffsetIsRecordedAndNeverFollowed) {
  expect_fault({1, 4, 2}, {0, 2}, "index 1 is not a row");
  expect_fault({1, 2, -1e15}, {0, 2}, "index 2 is not a row");
  expect_fault({1, 2, 3}, {1, 2}, "offset 0 is");
  expect_fault({0, 1, 2, 3}, {0, 3, 1}, "offset 2 is");
  expect_fault({0, 1, 2, 3}, {0, 1e15}, "offset 1 is");
  expect_fault(std::vector<double>(1000, 1), {0, 900, -5, 300, 1000}, "offset 2 is");
}

TEST_F(GpuBags, ABadLastOffsetWithNoBagsGivesNoTerms) {
  const Array indices = integers({1, 2});
  const Array offsets = integers({2});
  const Bags bags{on_gpu(indices), on_gpu(offsets)};
  const Array upstream = blank({0, 1});
  const Array rows = blank({2}, DType::int64);
  const Array values = blank({2, 1});
  const Array used = blank({1}, DType::int64);
  const EmbeddingBagGradients gradients{.sparse_weight = [&](std::int64_t) {
    return SparseRows{on_gpu(rows), on_gpu(values), on_gpu(used)};
  }};
  const EmbeddingBagOptions options{BagMode::mean, true};
  embedding_bag_backward(on_gpu(upstream), on_gpu(table), bags, {}, gradients, options,
                         with_scratch(embedding_bag_backward_scratch_bytes(
                             on_gpu(upstream), on_gpu(table), bags, {}, gradients, options)));
  EXPECT_EQ(values_of(used)[0], 0);
  expect_error<IndexError>("offset 0 is", [&] { throw_if_fault(fault); });
}

TEST_F(GpuBags, ASparseGradientReportsItsRowsOnTheDevice) {
  const Array indices = integers({3, 1, 3, 3, 1});
  const Array offsets = integers({0, 2});
  const Bags bags{on_gpu(indices), on_gpu(offsets)};
  const Array upstream = constant({2, 1}, 1);
  const Array rows = constant({4}, -1, DType::int64);
  const Array values = constant({4, 1}, -1);
  const Array used = blank({1}, DType::int32);
  SparseRows sparse{on_gpu(rows), on_gpu(values)};
  const EmbeddingBagGradients gradients{.sparse_weight = [&](std::int64_t) { return sparse; }};
  const EmbeddingBagOptions options{BagMode::sum};
  const Context context = with_scratch(embedding_bag_backward_scratch_bytes(
      on_gpu(upstream), on_gpu(table), bags, {}, gradients, options));
  const auto call = [&] {
    embedding_bag_backward(on_gpu(upstream), on_gpu(table), bags, {}, gradients, options, context);
  };
  expect_error("needs `used`", call);
  sparse.used = on_gpu(used);
  call();
  EXPECT_EQ(values_of(used)[0], 2);
  EXPECT_EQ(values_of(rows), (std::vector<double>{1, 3, -1, -1}));
  EXPECT_EQ(values_of(values), (std::vector<double>{2, 3, -1, -1}));
  EXPECT_EQ(fault + schedule.waits_and_copies, 0);
}

TEST_F(GpuBags, ForwardIsOneLaunchEvenWithALongBagAmongShortOnes) {
  constexpr int kLong = 3000;
  std::vector<double> starts{0, 1};
  while (starts.size() < 40) starts.push_back(kLong + static_cast<double>(starts.size()) - 1);
  std::vector<double> rows(kLong + 39, 1);
  rows[kLong - 5] = 3;
  const Array indices = integers(rows);
  const Array offsets = integers(starts);
  for (const auto& [mode, expected] : {std::pair(BagMode::sum, 2 * kLong + 6), {BagMode::max, 8}}) {
    const Array output = blank({40, 1});
    const Array bag_of = blank({std::ssize(rows)}, DType::int64);
    const Array sizes = blank({40}, DType::int64);
    schedule.launches = 0;
    embedding_bag(on_gpu(table), {on_gpu(indices), on_gpu(offsets)},
                  {on_gpu(output), on_gpu(bag_of), on_gpu(sizes)}, {mode}, with_scratch(0));
    EXPECT_EQ(schedule.launches, 1);
    std::vector<double> sums(40, 2);
    sums[1] = expected;
    EXPECT_EQ(values_of(output), sums);
    EXPECT_EQ(values_of(sizes)[1], kLong);
    EXPECT_EQ(std::ranges::count(values_of(bag_of), 1), kLong);
  }
}

// So many that the sort takes several steps, and a thread numbers more than one run.
TEST_F(GpuBags, AGradientOfManyIndices) {
  constexpr std::int64_t kRows = 1009;
  constexpr std::int64_t kUses = 270;
  const Array wide_table = constant({kRows, 1}, 0);
  const Array indices(DType::int32, {1, kRows * kUses}, Layout::contiguous,
                      [](std::int64_t at) { return static_cast<double>(at * 7 % kRows); });
  const Array gradient = blank({kRows, 1});
  embedding_bag_backward(constant({1, 1}, 1).view(), wide_table.view(), {indices.view()}, {},
                         {gradient.view()}, {BagMode::sum}, staged());
  EXPECT_EQ(values_of(gradient), std::vector<double>(kRows, kUses));
}

// The rows take turns to win, in a period that does not divide the 2^18 columns of one launch.
TEST_F(GpuBags, ATableWiderThanOneLaunchGoesInStripes) {
  constexpr std::int64_t kColumns = (1 << 18) + 8;
  const auto winner = [](std::int64_t column) { return column % 3 == 0 ? 1 : 0; };
  const auto wins = [&](std::int64_t at) { return at / kColumns == winner(at % kColumns); };
  const auto table_of = [&](std::int64_t rows, const auto& value) {
    return Array(DType::float32, {rows, kColumns}, Layout::contiguous,
                 [&](std::int64_t at) { return static_cast<double>(value(at)); });
  };
  const auto own_column = [&](std::int64_t at) { return wins(at) ? at % kColumns + 1 : 0; };
  const Array wide_table = table_of(2, own_column);
  const Array expected = table_of(1, [](std::int64_t column) { return column + 1; });
  const Array indices = integers({0, 1});
  const Array offsets = integers({0});
  const Bags bags{indices.view(), offsets.view()};
  for (const BagMode mode : {BagMode::sum, BagMode::max}) {
    const Array output = blank({1, kColumns});
    schedule.launches = 0;
    embedding_bag(wide_table.view(), bags, {output.view()}, {mode}, staged());
    EXPECT_EQ(schedule.launches, 2);
    EXPECT_TRUE(values_of(output) == values_of(expected));
  }
  const Array gradient = blank({2, kColumns});
  embedding_bag_backward(expected.view(), wide_table.view(), bags, {}, {gradient.view()},
                         {BagMode::max}, staged());
  EXPECT_TRUE(values_of(gradient) == values_of(wide_table));
}

TEST_F(GpuBags, RenormScalesEachNamedRowOnce) {
  const Array indices = integers({3, 0, 3, 2});
  const Array offsets = integers({0});
  embedding_bag_renorm(table.view(), {indices.view(), offsets.view()}, 1.5, 2, {}, staged());
  EXPECT_EQ(values_of(table), (std::vector<double>{1, 2, 1.5, 1.5}));
}

TEST_F(GpuBags, RenormKeepsValuesOfVeryDifferentSizesInOneRow) {
  const Array first = integers({0});
  const auto scaled = [&](float small, float large, double max_norm, double power) {
    const Array row(DType::float32, {1, 2}, Layout::contiguous,
                    [&](std::int64_t at) { return at == 0 ? small : large; });
    embedding_bag_renorm(row.view(), {first.view(), first.view()}, max_norm, power, {}, staged());
    return values_of(row);
  };
  EXPECT_FLOAT_EQ(scaled(0.5F, 3e38F, 0.1, -std::numeric_limits<double>::infinity())[1],
                  6e37F / 1.0000002F);
  EXPECT_FLOAT_EQ(scaled(1e-20F, 1e30F, 1e29, 2)[0], 1e-21F);
}

// Plain float32 would drift on the many equal terms, and overflow on the large ones.
TEST_F(GpuBags, RenormIsAsOnTheCpuForAnyPowerAndSize) {
  constexpr std::int64_t kColumns = 20'000;
  constexpr double kEndless = std::numeric_limits<double>::infinity();
  const std::vector<double> sizes{0.1, 1e-4, 1e25, 3e38, 0};
  const Array indices = integers({0, 1, 2, 3, 4});
  const Array offsets = integers({0});
  for (const double power : {2.0, 1.0, 0.0, 0.5, 30.0, -3.0, kEndless, -kEndless}) {
    const auto scaled = [&](const Context& context) {
      const Array rows(
          DType::float32, {std::ssize(sizes), kColumns}, Layout::contiguous,
          [&](std::int64_t at) { return sizes[at / kColumns] * (at % 9 == 0 ? -1 : 0.7); });
      embedding_bag_renorm(rows.view(), {indices.view(), offsets.view()}, 1e-5, power, {}, context);
      return values_of(rows);
    };
    const std::vector<double> expected = scaled({});
    const std::vector<double> found = scaled(staged());
    for (std::size_t at = 0; at < found.size(); ++at)
      ASSERT_NEAR(found[at], expected[at], 1e-6 * std::abs(expected[at]))
          << "power " << power << ", row " << at / kColumns;
  }
}

}  // namespace
}  // namespace gridwarp::testing
