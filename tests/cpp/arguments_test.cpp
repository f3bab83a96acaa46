#include <limits>

#include "helpers.h"

namespace gridwarp::testing {
namespace {

// A good call, for each test to spoil.
class Arguments : public ::testing::Test {
 protected:
  template <class Error = ArgumentError>
  void expect_refused(const std::string& text) {
    expect_error<Error>(text, [&] { grid_sample(input, grid, output, options); });
    EXPECT_TRUE(output_array.has_same_bytes(blank({2, 3, 6, 7})));
  }

  Array input_array = constant({2, 3, 4, 5}, 1);
  Array grid_array = constant({2, 6, 7, 2}, 0);
  Array output_array = blank({2, 3, 6, 7});
  View input = input_array.view();
  View grid = grid_array.view();
  View output = output_array.view();
  GridSampleOptions options;
};

TEST_F(Arguments, EmptyStridesMeanCOrder) {
  input.strides = grid.strides = output.strides = {};
  grid_sample(input, grid, output);
  EXPECT_EQ(values_of(output_array), std::vector<double>(2 * 3 * 6 * 7, 1));
}

TEST_F(Arguments, Shapes) {
  input.strides = grid.strides = {};
  input.shape = {2, 3};
  expect_refused("grid_sample: input has shape (2, 3)");
  input.shape = {2, 3, 4};
  expect_refused("grid has shape (2, 6, 7, 2), expected 3 axes");
  input.shape = {2, 3, 0, 5};
  expect_refused("empty spatial axis");
  input.shape = {2, -3, 4, 5};
  expect_refused("input has a negative size");
  input.shape = {3, 1, 4, 5};
  expect_refused("input has a batch of 3 but grid has a batch of 2");
  input.shape = {2, 2, 4, 5};
  expect_refused("output has shape (2, 3, 6, 7), expected (2, 2, 6, 7)");
  grid.shape = {2, 6, 7, 1};
  expect_refused("expected a last axis of 2");
}

TEST_F(Arguments, SizesThatOverflow) {
  constexpr std::int64_t kBig = std::int64_t{1} << 40;
  input.strides[2] = std::numeric_limits<std::int64_t>::min();
  expect_refused("which overflow");
  input = {input.data, input.dtype, {2, 3, kBig, kBig}};
  expect_refused("whose size overflows");
  input = {input.data, input.dtype, {1, kBig, 1, 1}, {0, 0, 0, 0}};
  grid = {grid.data, grid.dtype, {1, kBig, 1, 2}, {0, 0, 0, 1}};
  expect_refused("the output has shape");
}

TEST_F(Arguments, Memory) {
  output.strides[3] = 0;
  expect_refused("its elements overlap");
  output = {input.data, output.dtype, output.shape};
  expect_refused("output overlaps input");
  output = output_array.view();
  input.data = static_cast<char*>(input.data) + 1;
  expect_refused("not aligned for float32");
  input.data = nullptr;
  expect_refused("null pointer");
  input.strides = {1};
  expect_refused("but strides (1)");
  input = input_array.view();
  grid.device.kind = DeviceKind::cuda;
  expect_refused("grid is on cuda:0, but the others are on cpu");
}

TEST_F(Arguments, Types) {
  output.dtype = DType::float16;
  expect_refused<TypeError>("output has type float16, expected float32");
  input.dtype = DType::int32;
  expect_refused<TypeError>("input has type int32");
  grid.dtype = DType::int32;
  expect_refused<TypeError>("grid has type int32");
}

TEST_F(Arguments, Options) {
  const std::array fills{1.0, 2.0};
  options.channel_fill = fills;
  expect_refused("fill has 2 values but input has 3 channels");
  options = {.fill = std::numeric_limits<double>::infinity()};
  input.dtype = output.dtype = DType::uint8;
  expect_refused("fill is inf");
  expect_error("mode is 'area'", [] { parse_mode("area"); });
  expect_error("padding_mode is 'edge'", [] { parse_padding("edge"); });
  expect_error("count is 0", [] { set_num_threads(0); });
}

TEST_F(Arguments, AnInstructionSetThatIsNotHere) {
  const Isa absent = default_isa() == Isa::neon ? Isa::avx2 : Isa::neon;
  expect_error("but here it can be",
               [&] { grid_sample(input, grid, output, {}, {.isa = absent}); });
}

TEST_F(Arguments, BackwardWritesNeitherGradientIfOneIsWrong) {
  const Array grad_input = blank(input.shape);
  expect_error("grad_grid overlaps grid",
               [&] { grid_sample_backward(output, input, grid, {grad_input.view(), grid}); });
  expect_error("grad_output has shape",
               [&] { grid_sample_backward(input, input, grid, {grad_input.view()}); });
  EXPECT_TRUE(grad_input.has_same_bytes(blank(input.shape)));
}

}  // namespace
}  // namespace gridwarp::testing
