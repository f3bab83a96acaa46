// The list of grid_sample cases: the whole product of rank, mode, boundary, alignment and type,
// with the other factors drawn from a fixed seed.
#include <array>
#include <cmath>
#include <string>

#include "conformance/grid_sample_case.h"
#include "conformance/random.h"
#include "conformance/strategies.h"
#include "core/element.h"

namespace gridwarp::conformance {
namespace {

// The larger sizes are there to take each way of dividing the work among threads.
enum class Size : std::uint8_t { tiny, small, large_image, dense_grid, empty, long_axis };

constexpr std::array kSizeNames{"tiny", "small", "large_image", "dense_grid", "empty", "long_axis"};
constexpr std::array kGridNames{"smooth", "scattered", "far", "ties", "hostile"};
constexpr std::array kFillNames{"zero", "scalar", "per_channel"};

// Uneven sides whose product is near `volume`.
Dims sides(int rank, double volume, Random& random) {
  Dims result;
  for (int left = rank; left > 0; --left) {
    const double side = std::pow(volume, 1.0 / left) * (left > 1 ? random.between(0.6, 1.1) : 1);
    result.push_back(std::max<std::int64_t>(std::llround(side), 1));
    volume /= static_cast<double>(result[rank - left]);
  }
  return result;
}

struct Shapes {
  std::int64_t input_batch;
  std::int64_t grid_batch;
  std::int64_t channels;
  Dims image;
  Dims points;
};

Shapes draw_shapes(int rank, Mode mode, Size size, Random& random) {
  const bool is_large = size == Size::large_image || size == Size::dense_grid;
  const auto [input_batch, grid_batch] =
      random.pick<std::pair<int, int>>({{1, 1}, {2, 2}, {1, 3}, {3, 1}});
  const std::int64_t channels =
      is_large ? random.pick({1, 3, 5, 19}) : random.pick({1, 2, 3, 4, 5, 19, 32, 67});
  Shapes shapes{input_batch, grid_batch, channels, {}, {}};
  const double corners = std::pow(1 << static_cast<int>(mode), rank);
  const double points_for_threads = 140'000 / corners;

  if (size == Size::tiny) {
    for (int axis = 0; axis < rank; ++axis) shapes.image.push_back(random.pick({1, 1, 2, 3, 4, 5}));
    shapes.points = sides(rank, random.pick({1, 7, 17, 32}), random);
  } else if (size == Size::large_image) {
    shapes.image = sides(rank, channels == 1 ? 130'000 : channels == 3 ? 40'000 : 15'000, random);
    shapes.points = sides(rank, std::min(20'000.0, points_for_threads), random);
  } else if (size == Size::dense_grid) {
    shapes.channels = mode == Mode::nearest ? std::min<std::int64_t>(channels, 5) : channels;
    shapes.image = sides(rank, random.pick({1, 150, 3000}), random);
    shapes.points = sides(rank, points_for_threads, random);
  } else {
    shapes.image = sides(rank, std::pow(random.pick({9, 14}), rank) * 3, random);
    shapes.points = sides(rank, random.pick({81, 301, 512, 601}), random);
  }
  if (size == Size::long_axis) {
    // Beyond this, float32 pixel indices give way to the 64-bit kernels.
    shapes = {1, 1, 1, sides(rank, 1, random), shapes.points};
    shapes.image[static_cast<int>(random.below(rank))] = (1 << 20) + 3;
  }
  if (size == Size::empty) {
    const std::int64_t which = random.below(4);
    if (which == 0) shapes.input_batch = 0, shapes.grid_batch = random.below(2);
    if (which == 1) shapes.grid_batch = 0, shapes.input_batch = 1;
    if (which == 2) shapes.channels = 0;
    if (which == 3) shapes.points[static_cast<int>(random.below(rank))] = 0;
  }
  return shapes;
}

Layout draw_layout(Layout common, Random& random) {
  if (random.below(2) == 0) return random.pick({Layout::contiguous, common});
  return random.pick({Layout::contiguous, common, Layout::fortran, Layout::sliced, Layout::cropped,
                      Layout::reversed, Layout::repeated});
}

void draw_arrays(int rank, Size size, const Shapes& shapes, GridSampleCase& spec, Random& random) {
  spec.input_shape = {shapes.input_batch, shapes.channels};
  spec.grid_shape = {shapes.grid_batch};
  for (const std::int64_t side : shapes.image) spec.input_shape.push_back(side);
  for (const std::int64_t side : shapes.points) spec.grid_shape.push_back(side);
  spec.grid_shape.push_back(rank);
  spec.grid_type = size == Size::long_axis
                       ? DType::float32
                       : random.pick({DType::float32, DType::float32, DType::float32,
                                      DType::float64, DType::float16, DType::bfloat16});
  spec.input_layout = draw_layout(Layout::channels_last, random);
  spec.grid_layout = draw_layout(Layout::planar, random);
  spec.output_layout = draw_layout(Layout::channels_last, random);
  spec.grid_kind = random.pick({GridKind::smooth, GridKind::smooth, GridKind::scattered,
                                GridKind::far, GridKind::ties, GridKind::hostile});
  spec.fill_kind = random.pick({FillKind::zero, FillKind::scalar, FillKind::per_channel});
  if (is_floating(spec.data_type)) {
    spec.directions =
        size == Size::dense_grid ? random.pick({0, 0, 1}) : random.pick({0, 0, 0, 1, 2, 3});
    spec.non_finite_data = spec.directions == 0 && random.below(3) == 0;
  }
}

Case case_of(int rank, Size size, const Shapes& shapes, const GridSampleCase& spec) {
  const LeanFacts facts{{rank, spec.mode, spec.padding},
                        spec.data_type,
                        spec.grid_type,
                        spec.fill_kind != FillKind::zero,
                        spec.directions == 0 && size != Size::empty && size != Size::long_axis};
  return {
      {"grid_sample", std::to_string(rank) + "d", factor("", name_of(spec.mode)),
       factor("", name_of(spec.padding)), spec.align_corners ? "aligned" : "unaligned",
       factor("", name_of(spec.data_type)), kSizeNames.at(static_cast<int>(size)),
       "batch=" + std::to_string(shapes.input_batch) + ':' + std::to_string(shapes.grid_batch),
       "channels=" + std::to_string(shapes.channels), factor("input=", name_of(spec.input_layout)),
       factor("output=", name_of(spec.output_layout)), factor("grid=", name_of(spec.grid_layout)),
       factor("grid=", name_of(spec.grid_type)),
       factor("grid=", kGridNames.at(static_cast<int>(spec.grid_kind))),
       factor("fill=", kFillNames.at(static_cast<int>(spec.fill_kind))),
       spec.non_finite_data ? "non_finite" : "directions=" + std::to_string(spec.directions)},
      [spec](std::span<const Target> targets) { return spec.run(targets); },
      size == Size::large_image || size == Size::dense_grid || size == Size::long_axis,
      spec.directions == 0 && spec.grid_type != DType::float64 &&
          (spec.data_type < DType::float64 || spec.data_type == DType::uint8),
      facts.strategies()};
}

Case draw_case(int rank, Size size, GridSampleCase spec, Random& random) {
  spec.seed = random.bits();
  const Shapes shapes = draw_shapes(rank, spec.mode, size, random);
  draw_arrays(rank, size, shapes, spec, random);
  return case_of(rank, size, shapes, spec);
}

// Rows of whole packs have four times some number of pixels.
Case draw_common_case(int rank, bool has_whole_packs, GridSampleCase spec, Random& random) {
  spec.seed = random.bits();
  spec.align_corners = random.below(2) == 0;
  const Size size = random.below(5) == 0 ? Size::tiny : Size::small;
  Shapes shapes = draw_shapes(rank, spec.mode, size, random);
  shapes.channels = random.pick({1, 2, 3, 3, 4, 7, 8, 19, 32, 32});
  if (has_whole_packs) shapes.image[rank - 1] = divide_up(shapes.image[rank - 1], 4) * 4;
  draw_arrays(rank, size, shapes, spec, random);
  if (spec.grid_type == DType::float64) spec.grid_type = spec.data_type;
  if (random.below(3) > 0)
    spec.input_layout = random.pick({Layout::contiguous, Layout::channels_last});
  spec.fill_kind = FillKind::zero;
  spec.directions = 0;
  Case one = case_of(rank, size, shapes, spec);
  one.factors[0] = "common_grid_sample";
  one.factors.emplace_back(has_whole_packs ? "whole_packs" : "any_width");
  return one;
}

void add_cases(int rank, GridSampleCase spec, Random& random, std::vector<Case>& cases) {
  const auto add = [&](Size size, DType dtype) {
    spec.data_type = dtype;
    cases.push_back(draw_case(rank, size, spec, random));
  };
  for (const bool align_corners : {false, true}) {
    spec.align_corners = align_corners;
    for (int index = 0; index <= static_cast<int>(DType::boolean); ++index) {
      const auto dtype = static_cast<DType>(index);
      if (spec.mode != Mode::nearest && !is_common_type(dtype)) continue;
      add(Size::small, dtype);
      if (is_floating(dtype)) add(Size::tiny, dtype);
    }
    add(Size::small, DType::float32);
  }
  spec.align_corners = random.below(2) == 0;
  for (const Size size : {Size::large_image, Size::large_image, Size::dense_grid, Size::empty}) {
    add(size, random.pick({DType::float32, DType::float32, DType::float64, DType::bfloat16}));
  }
  if (random.below(6) == 0) add(Size::long_axis, DType::float32);
}

}  // namespace

std::vector<Case> grid_sample_cases() {
  Random random(1);
  std::vector<Case> cases;
  for (const int rank : {1, 2, 3}) {
    for (const Mode mode : {Mode::nearest, Mode::linear, Mode::cubic}) {
      for (const Padding padding :
           {Padding::zeros, Padding::border, Padding::reflection, Padding::mirror, Padding::wrap}) {
        add_cases(rank, {.mode = mode, .padding = padding}, random, cases);
      }
    }
  }
  return cases;
}

std::vector<Case> common_grid_sample_cases() {
  constexpr int kDraws = 8;
  Random random(4);
  std::vector<Case> cases;
  for (const CommonFilter& filter : kCommonFilters) {
    for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
      for (int draw = 0; draw < kDraws; ++draw) {
        cases.push_back(draw_common_case(
            filter.rank, draw % 2 == 0,
            {.mode = filter.mode, .padding = filter.padding, .data_type = dtype}, random));
      }
    }
  }
  return cases;
}

}  // namespace gridwarp::conformance
