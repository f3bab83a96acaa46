// Calls on device arrays: streams, scratch, sizes and failures.
#include <sys/mman.h>

#include "fixture.h"

namespace gridwarp::testing {
namespace {

// As in docs/gpu.md.
void run_on_stream(const ConstView& upstream, const ConstView& input, const ConstView& grid,
                   const GridSampleGradients& gradients, const GridSampleOptions& options,
                   void* stream,
                   const std::function<std::span<std::byte>(std::size_t)>& device_memory_of) {
  Context context{.deterministic = true, .stream = stream};
  const std::size_t bytes =
      grid_sample_backward_scratch_bytes(upstream, input, grid, gradients, options, context);
  context.scratch = device_memory_of(bytes);
  grid_sample_backward(upstream, input, grid, gradients, options, context);
}

class GpuInterface : public OnHarness {
 protected:
  Random random{12};
  Array input = uniform({2, 4, 9, 9}, 1, random, DType::float16);
  Array grid = uniform({2, 8, 8, 2}, 1, random);
  Array upstream = uniform({2, 4, 8, 8}, 1, random, DType::float16);
  Array grad_input = blank({2, 4, 9, 9}, DType::float16);
  Array grad_grid = blank({2, 8, 8, 2});
  std::vector<double> fills{1, 2, 3, 4};
  GridSampleOptions options{.channel_fill = fills};
};

TEST_F(GpuInterface, DeviceArraysNeedNoAllocationWaitOrCopy) {
  Context context{.deterministic = true, .stream = &schedule};
  const GridSampleGradients gradients{on_gpu(grad_input), on_gpu(grad_grid)};
  const auto call = [&] {
    grid_sample_backward(on_gpu(upstream), on_gpu(input), on_gpu(grid), gradients, options,
                         context);
  };
  std::vector<std::byte> scratch(grid_sample_backward_scratch_bytes(
      on_gpu(upstream), on_gpu(input), on_gpu(grid), gradients, options, context));
  context.scratch = std::span(scratch).first(scratch.size() - 1);
  expect_error("but this call needs " + std::to_string(scratch.size()), call);
  EXPECT_EQ(schedule.launches, 0);

  const std::int64_t allocations = harness::allocations_made();
  run_on_stream(on_gpu(upstream), on_gpu(input), on_gpu(grid), gradients, options, &schedule,
                [&](std::size_t bytes) { return std::span(scratch).first(bytes); });
  EXPECT_EQ(harness::allocations_made(), allocations);
  EXPECT_EQ(schedule.waits_and_copies, 0);
  const Array from_host = blank(input.view().shape, DType::float16);
  grid_sample_backward(upstream.view(), input.view(), grid.view(), {from_host.view()}, options,
                       staged(true));
  EXPECT_TRUE(grad_input.has_same_bytes(from_host));
}

TEST_F(GpuInterface, AnAllocatorTakesThePlaceOfMeasuredScratch) {
  struct Allocator : ScratchAllocator {
    std::byte* allocate(std::size_t bytes) override {
      if (is_full) throw std::length_error("the framework is out of memory");
      return blocks.emplace_back(bytes).data();
    }
    std::vector<std::vector<std::byte>> blocks;
    bool is_full = false;
  } allocator;
  const auto call = [&] {
    grid_sample_backward(on_gpu(upstream), on_gpu(input), on_gpu(grid), {on_gpu(grad_input)},
                         options,
                         {.deterministic = true, .stream = &schedule, .allocator = &allocator});
  };
  const std::int64_t allocations = harness::allocations_made();
  call();
  EXPECT_FALSE(allocator.blocks.empty());
  EXPECT_EQ(harness::allocations_made(), allocations);
  const Array from_host = blank(input.view().shape, DType::float16);
  grid_sample_backward(upstream.view(), input.view(), grid.view(), {from_host.view()}, options,
                       staged(true));
  EXPECT_TRUE(grad_input.has_same_bytes(from_host));
  allocator.is_full = true;
  EXPECT_THROW(call(), std::length_error);
}

TEST_F(GpuInterface, EveryCallOnTheStreamIsChecked) {
  const auto call = [&] {
    grid_sample_backward(upstream.view(), input.view(), grid.view(),
                         {grad_input.view(), grad_grid.view()}, options, staged(true));
  };
  call();
  const std::int64_t calls = -1 - schedule.calls_until_failure;
  EXPECT_GT(calls, 10);
  for (std::int64_t failing = 0; failing < calls; ++failing) {
    schedule.calls_until_failure = failing;
    expect_error<DeviceError>("an injected failure", call);
  }
}

TEST_F(GpuInterface, ADeviceThatIsNotThereOrIsFull) {
  const Array output = blank(upstream.view().shape, DType::float16);
  expect_error<DeviceError>("no GPU 3", [&] {
    grid_sample(input.view(), grid.view(), output.view(), {}, {.device = Device{kGpu.kind, 3}});
  });
  expect_error("but the arrays are on cuda:0", [&] {
    grid_sample(on_gpu(input), on_gpu(grid), on_gpu(output), {}, {.device = Device{}});
  });
  View huge = input.view();
  huge.strides[0] = std::int64_t{1} << 40;
  expect_error<DeviceError>("out of memory",
                            [&] { grid_sample(huge, grid.view(), output.view(), {}, staged()); });
}

TEST_F(GpuInterface, ChannelsLastDataNeedNotBeAlignedToAPack) {
  const Array data = uniform({1 + 5 * 5 * 8}, 1, random);
  View image{data.view().data, DType::float32, {1, 8, 5, 5}, {0, 1, 40, 8}, kGpu, sizeof(float)};
  const Array direct = blank({2, 8, 8, 8});
  grid_sample(image, on_gpu(grid), on_gpu(direct), {}, {.stream = &schedule});
  image.device = {};
  const Array copied = blank({2, 8, 8, 8});
  grid_sample(image, grid.view(), copied.view(), {}, staged());
  EXPECT_TRUE(direct.has_same_bytes(copied));
}

TEST_F(GpuInterface, ABatchAbove65535) {
  constexpr std::int64_t kBatch = 70'000;
  const Array items = uniform({kBatch, 1, 1, 1}, 1, random);
  const Array centres = constant({kBatch, 1, 1, 2}, 0);
  const Array output = blank(items.view().shape);
  const Array gradient = blank(items.view().shape);
  grid_sample(items.view(), centres.view(), output.view(), {}, staged());
  grid_sample_backward(items.view(), items.view(), centres.view(), {gradient.view()}, {}, staged());
  EXPECT_EQ(values_of(output), values_of(items));
  EXPECT_EQ(values_of(gradient), values_of(items));
}

TEST_F(GpuInterface, OffsetsAbove32Bits) {
  constexpr std::int64_t kStride = (std::int64_t{1} << 32) + 5;
  constexpr std::size_t kBytes = (kStride + 2) * sizeof(float);
  void* const memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  float* const far_pixel = static_cast<float*>(memory) + kStride + 1;
  *far_pixel = 8;
  const View image{memory, DType::float32, {1, 1, 2, 2}, {0, 0, kStride, 1}, kGpu};
  const Array centre = constant({1, 1, 1, 2}, 0);
  const Array output = blank({1, 1, 1, 1});
  grid_sample(image, on_gpu(centre), on_gpu(output));
  EXPECT_EQ(values_of(output)[0], 2);

  const Array input_twin = constant({1, 1, 2, 2}, 0);
  const GridSampleGradients gradients{image};
  std::vector<std::byte> scratch(grid_sample_backward_scratch_bytes(
      on_gpu(output), on_gpu(input_twin), on_gpu(centre), gradients));
  grid_sample_backward(on_gpu(output), on_gpu(input_twin), on_gpu(centre), gradients, {},
                       {.scratch = scratch});
  EXPECT_EQ(*far_pixel, 0.5F);
  munmap(memory, kBytes);
}

TEST(Harness, NoticesThreadsThatMissABarrier) {
  const auto kernel = [] {
    if (harness::threadIdx.x != 3) __syncthreads();
  };
  EXPECT_EQ(harness::runtime::Launch(kernel, 1, 8, nullptr), harness::runtime::DivergentBarrier);
  EXPECT_EQ(harness::runtime::Launch(kernel, 1, 3, nullptr), harness::runtime::Success);
}

TEST(Harness, AWarpHas32Or64LanesAndAllMustShuffle) {
  for (const unsigned width : {32U, 64U}) {
    harness::Schedule schedule{.warp_size = width};
    std::vector<unsigned> voters;
    const auto kernel = [&] {
      const unsigned thread = harness::threadIdx.x;
      EXPECT_EQ(harness::shuffle_word(thread, static_cast<int>(thread ^ 5)), thread ^ 5);
      if (harness::any_in_warp(thread == 70)) voters.push_back(thread);
    };
    EXPECT_EQ(harness::runtime::Launch(kernel, 1, 128, &schedule), harness::runtime::Success);
    EXPECT_EQ(voters.size(), width);
    const auto half_shuffles = [] {
      if (harness::threadIdx.x < 32) harness::shuffle_word(0, 0);
    };
    EXPECT_EQ(harness::runtime::Launch(half_shuffles, 1, 64, &schedule),
              width == 32 ? harness::runtime::Success : harness::runtime::DivergentBarrier);
  }
}

}  // namespace
}  // namespace gridwarp::testing
