// The box reader loads more than its taps, and takes longer blocks than the other readers.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "core/element.h"
#include "helpers.h"

namespace gridwarp::testing {
namespace {

// A copy of a dense array, after whose last byte comes a page that cannot be read.
class FencedCopy {
 public:
  explicit FencedCopy(const View& source) : view_(source) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    std::size_t bytes = size_of(source.dtype);
    for (const std::int64_t side : source.shape) bytes *= side;
    size_ = (bytes / page + 2) * page;
    memory_ = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    std::byte* const fence = static_cast<std::byte*>(memory_) + size_ - page;
    EXPECT_EQ(mprotect(fence, page, PROT_NONE), 0);
    view_.data = std::memcpy(fence - bytes, source.data, bytes);
  }
  FencedCopy(const FencedCopy&) = delete;
  FencedCopy& operator=(const FencedCopy&) = delete;
  ~FencedCopy() { munmap(memory_, size_); }

  [[nodiscard]] const View& view() const { return view_; }

 private:
  View view_;
  void* memory_;
  std::size_t size_;
};

Array ones(DType dtype, const Dims& shape, Layout layout) {
  return {dtype, shape, layout, [](std::int64_t) { return 1; }};
}

// Three items of so few points share a block.
void expect_last_pixel_is_read(const Array& input, Mode mode, Isa isa) {
  const int rank = input.view().shape.size() - 2;
  const Array grid = constant(cube({input.view().shape[0]}, rank, 3, rank), 1);
  const Array output =
      blank(grid_sample_output_shape(input.view(), grid.view()), input.view().dtype);
  grid_sample(FencedCopy(input.view()).view(), grid.view(), output.view(),
              {mode, Padding::border, true}, {.isa = isa});
  for (const double value : values_of(output)) ASSERT_EQ(value, 1);
}

TEST(Boxes, NothingBeyondTheLastPixelIsLoaded) {
  for (const DType dtype :
       {DType::uint8, DType::uint16, DType::float16, DType::float32, DType::float64}) {
    for (const Dims& shape :
         {Dims{1, 1, 5, 6}, Dims{3, 1, 5, 6}, Dims{3, 2, 5, 6}, Dims{3, 3, 5, 6}, Dims{1, 4, 5, 6},
          Dims{3, 1, 4, 5, 6}, Dims{1, 3, 4, 5, 6}}) {
      for (const Layout layout : {Layout::contiguous, Layout::channels_last, Layout::fortran}) {
        for (const Mode mode : {Mode::nearest, Mode::linear, Mode::cubic}) {
          for (const Isa isa : available_isas())
            expect_last_pixel_is_read(ones(dtype, shape, layout), mode, isa);
        }
      }
    }
  }
}

// The points [first, first + count) of an array that has them on that axis.
View part_of(View view, int axis, std::int64_t first, std::int64_t count) {
  view.data = static_cast<std::byte*>(view.data) + first * view.strides[axis] * size_of(view.dtype);
  view.shape[axis] = count;
  return view;
}

TEST(Boxes, ALongBlockGivesTheBitsOfShortOnes) {
  constexpr std::int64_t kPoints = 2300;
  constexpr std::int64_t kFew = 100;
  Random random(8);
  const Array grid(DType::float32, {1, 1, kPoints, 2}, Layout::contiguous, [&](std::int64_t index) {
    return random.between(-1, 1) * (index / 64 % 3 == 0 ? 1.2 : 0.5);  // edges, and the interior
  });
  for (const DType dtype : {DType::uint8, DType::uint16, DType::float16, DType::float32}) {
    for (const std::int64_t channels : {1, 2, 3, 4}) {
      const Array input(dtype, {1, channels, 20, 30}, Layout::channels_last,
                        [&](std::int64_t) { return random.between(0, 200); });
      for (const Mode mode : {Mode::nearest, Mode::linear, Mode::cubic}) {
        for (const Isa isa : available_isas()) {
          const auto run_by = [&](std::int64_t count) {
            Array output(dtype, {1, channels, 1, kPoints}, Layout::channels_last);
            Array slopes = blank(grid.view().shape);
            for (std::int64_t first = 0; first < kPoints; first += count) {
              const View points = part_of(grid.view(), 2, first, count);
              const View values = part_of(output.view(), 3, first, count);
              grid_sample(input.view(), points, values, {mode}, {.isa = isa});
              if (!is_floating(dtype)) continue;
              grid_sample_backward(values, input.view(), points,
                                   {{}, part_of(slopes.view(), 2, first, count)}, {mode},
                                   {.isa = isa});
            }
            return std::pair(std::move(output), std::move(slopes));
          };
          const auto [output, slopes] = run_by(kPoints);
          const auto [expected_output, expected_slopes] = run_by(kFew);
          EXPECT_TRUE(output.has_same_bytes(expected_output) &&
                      slopes.has_same_bytes(expected_slopes))
              << name_of(dtype) << " x " << channels << ' ' << name_of(mode) << ' ' << name_of(isa);
        }
      }
    }
  }
}

// One chain of additions over all items and channels would drift about ten times as far.
TEST(Boxes, SlopesOfManyItemsAndChannelsDriftLittle) {
  constexpr std::int64_t kItems = 4096;
  constexpr std::int64_t kChannels = 16;
  const Array input(DType::float32, {kItems, kChannels, 4, 4}, Layout::contiguous,
                    [](std::int64_t index) { return static_cast<double>(index % 4); });
  const Array grid = constant({1, 1, 1, 2}, 0);
  const Array upstream = constant({kItems, kChannels, 1, 1}, 0.1);
  const Array slopes = blank(grid.view().shape);
  grid_sample_backward(upstream.view(), input.view(), grid.view(), {{}, slopes.view()});
  EXPECT_NEAR(values_of(slopes)[0] / (kItems * kChannels * 0.1 * 2), 1, 6e-5);
}

}  // namespace
}  // namespace gridwarp::testing
