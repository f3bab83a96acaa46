// Makes each allocation of a call fail in turn.
#include <atomic>
#include <cstdlib>
#include <new>

#include "helpers.h"

namespace {

std::atomic<std::int64_t> allocations_left = -1;  // negative: no limit

}  // namespace

// The library's scratch comes from the array form alone.
void* operator new[](std::size_t size) {
  if (allocations_left.fetch_sub(1) == 0) throw std::bad_alloc();
  return ::operator new(size);
}
void operator delete[](void* memory) noexcept { ::operator delete(memory); }
void operator delete[](void* memory, std::size_t /*size*/) noexcept { ::operator delete(memory); }

namespace gridwarp::testing {
namespace {

TEST(Allocation, AFailureLeavesBothGradientsUnwritten) {
  Random random(6);
  const Array input = uniform({1, 8, 100, 100}, 1, random);
  const Array grid = uniform({1, 90, 90, 2}, 1, random);
  const Array upstream = uniform({1, 8, 90, 90}, 1, random);
  const Array grad_input = blank(input.view().shape);
  const Array grad_grid = blank(grid.view().shape);
  int failures = 0;
  for (;; ++failures) {
    allocations_left = failures;
    try {
      grid_sample_backward(upstream.view(), input.view(), grid.view(),
                           {grad_input.view(), grad_grid.view()});
      break;
    } catch (const std::bad_alloc&) {
      EXPECT_TRUE(grad_input.has_same_bytes(blank(input.view().shape)));
      EXPECT_TRUE(grad_grid.has_same_bytes(blank(grid.view().shape)));
    }
  }
  allocations_left = -1;
  EXPECT_GE(failures, 4);
}

}  // namespace
}  // namespace gridwarp::testing
