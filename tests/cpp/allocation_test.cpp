// Makes each allocation of a call fail in turn. It replaces operator new, and so is a program of
// its own.
#include <atomic>
#include <cstdlib>
#include <new>

#include "helpers.h"

namespace {

std::atomic<std::int64_t> allocations_left = -1;  // negative: no limit

void* allocate(std::size_t size, std::size_t alignment) {
  void* memory = nullptr;
  if (allocations_left.fetch_sub(1) == 0 || posix_memalign(&memory, alignment, size + 1) != 0)
    throw std::bad_alloc();
  return memory;
}

}  // namespace

// NOLINTBEGIN(cppcoreguidelines-no-malloc)
[[gnu::noinline]] void* operator new(std::size_t size) {
  return allocate(size, alignof(std::max_align_t));
}
[[gnu::noinline]] void* operator new[](std::size_t size) {
  return allocate(size, alignof(std::max_align_t));
}
[[gnu::noinline]] void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate(size, static_cast<std::size_t>(alignment));
}
[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(size + 1);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete[](void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}
[[gnu::noinline]] void operator delete[](void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/,
                                       std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}
// NOLINTEND(cppcoreguidelines-no-malloc)

namespace gridwarp::testing {
namespace {

// Two workers, with no threads to allocate.
class InTurns : public Executor {
 public:
  [[nodiscard]] int concurrency() const override { return 2; }
  void run(int workers, const std::function<void(int)>& work) override {
    for (int worker = 0; worker < workers; ++worker) work(worker);
  }
};

void expect_all_or_nothing(std::int64_t grids, CpuStrategy::Order order) {
  Random random(6);
  const Array input = uniform({2, 8, 40, 40}, 1, random);
  const Array grid = uniform({grids, 30, 50, 2}, 1, random);
  const Array upstream = uniform({2, 8, 30, 50}, 1, random);
  const Array direction = uniform(grid.view().shape, 1, random);
  const ConstView along[] = {direction.view()};
  const Array grad_input = blank(input.view().shape);
  const Array grad_grid = blank(grid.view().shape);
  InTurns executor;
  int failures = 0;
  for (;; ++failures) {
    StrategyProbe probe{.forced_on_cpu = CpuStrategy{order}, .is_miniature = true};
    allocations_left = failures;
    try {
      grid_sample_derivative_backward(upstream.view(), input.view(), grid.view(), along,
                                      {grad_input.view(), grad_grid.view()}, {},
                                      {.executor = &executor, .probe = &probe});
      break;
    } catch (const std::bad_alloc&) {
      ASSERT_TRUE(grad_input.has_same_bytes(blank(input.view().shape))) << failures;
      ASSERT_TRUE(grad_grid.has_same_bytes(blank(grid.view().shape))) << failures;
    }
  }
  allocations_left = -1;
  EXPECT_GE(failures, 4);
}

TEST(Allocation, AFailureLeavesBothGradientsUnwritten) {
  using enum CpuStrategy::Order;
  for (const CpuStrategy::Order order : {given, runs, sorted}) {
    expect_all_or_nothing(2, order);
    expect_all_or_nothing(1, order);
  }
}

TEST(Allocation, AFailureLeavesTheResultsOfAttentionUnwritten) {
  const Dims shapes[] = {{4, 5}, {2, 2}};
  const Array value = constant({2, 24, 2, 5}, 1);
  const Array locations = constant({2, 90, 2, 2, 3, 2}, 0.5);
  const Array weights = constant({2, 90, 2, 2, 3}, 1);
  const Array upstream = constant({2, 90, 10}, 1);
  InTurns executor;
  const auto expect_whole = [](const Array& like, const std::function<void(const View&)>& call) {
    const Array result = blank(like.view().shape);
    int failures = 0;
    for (;; ++failures) {
      allocations_left = failures;
      try {
        call(result.view());
        break;
      } catch (const std::bad_alloc&) {
        ASSERT_TRUE(result.has_same_bytes(blank(like.view().shape))) << failures;
      }
    }
    allocations_left = -1;
    EXPECT_GE(failures, 4);
  };
  expect_whole(upstream, [&](const View& output) {
    deformable_attention(value.view(), {shapes}, locations.view(), weights.view(), output,
                         {.executor = &executor});
  });
  expect_whole(value, [&](const View& gradient) {
    deformable_attention_backward(upstream.view(), value.view(), {shapes}, locations.view(),
                                  weights.view(), {gradient}, {.executor = &executor});
  });
}

TEST(Allocation, AFailureLeavesAllTablesAsTheyWere) {
  const Array first = constant({5, 3}, 1);
  const Array second = constant({4, 6}, 1);
  const std::vector<Table> tables{{first.view()}, {second.view()}};
  const std::vector<TableGradient> updates{{.update = TableUpdate{first.view()}},
                                           {.update = TableUpdate{second.view()}}};
  const Array indices = constant({40'000}, 2, DType::int32);
  const std::int64_t offsets[] = {0, 100, 40'000};
  const Array upstream = constant({1, 9}, 1);
  InTurns executor;
  int failures = 0;
  for (;; ++failures) {
    allocations_left = failures;
    try {
      embedding_bags_backward(upstream.view(), tables,
                              {indices.view(), ConstView{offsets, DType::int64, {3}}}, {updates},
                              {BagMode::max}, {.executor = &executor});
      break;
    } catch (const std::bad_alloc&) {
      ASSERT_TRUE(first.has_same_bytes(constant({5, 3}, 1))) << failures;
      ASSERT_TRUE(second.has_same_bytes(constant({4, 6}, 1))) << failures;
    }
  }
  allocations_left = -1;
  EXPECT_GE(failures, 4);
  EXPECT_FALSE(second.has_same_bytes(constant({4, 6}, 1)));
}

}  // namespace
}  // namespace gridwarp::testing
