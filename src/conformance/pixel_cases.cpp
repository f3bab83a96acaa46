// The cases of the pixel functions: the whole product of rank, mode, boundary and kind of map, with
// the other factors drawn from a fixed seed.
#include <array>
#include <cmath>

#include "conformance/critical.h"
#include "conformance/grid_sample_case.h"
#include "conformance/pixel_case.h"
#include "conformance/strategies.h"
#include "core/boundary.h"
#include "core/element.h"
#include "core/filter.h"

namespace gridwarp::conformance {
namespace {

constexpr std::array kMapKindNames{"points",     "displacement",     "affine",
                                   "projective", "affine_displaced", "projective_displaced"};

constexpr std::array kSplines{Mode::spline2, Mode::spline3, Mode::spline4, Mode::spline5};
constexpr std::array kPaddings{Padding::zeros, Padding::border, Padding::reflection,
                               Padding::mirror, Padding::wrap};

std::vector<Strategy> strategies_for(const PixelCase& spec) {
  std::vector<Strategy> strategies = LeanFacts{{spec.rank(), spec.mode, spec.padding},
                                               spec.data_type,
                                               spec.coordinate_type,
                                               !spec.is_common,
                                               spec.directions == 0 && !spec.is_projective() &&
                                                   spec.cutoff == Cutoff::none && !spec.result_type}
                                         .strategies();
  // Both gradients are asked for at once, and a sum over the batch takes the general kernels.
  if (spec.positions_batch() < spec.input_shape[0]) std::erase(strategies, Strategy::tile);
  return strategies;
}

// Returns whether they are large.
bool draw_arrays(int rank, PixelCase& spec, Random& random) {
  using enum DType;
  spec.seed = random.bits();
  spec.indexing = random.pick({Indexing::xy, Indexing::ij});
  spec.data_type =
      spec.mode == Mode::label
          ? random.pick({int8, uint8, int16, uint16, int32, uint32, int64, uint64, boolean})
          : random.pick({float32, float32, float32, uint8, uint8, float16, bfloat16, float64});
  spec.coordinate_type = random.pick({float32, float32, float32, float16, float64});
  spec.matrix_type = random.pick({float32, float64, bfloat16});
  const bool is_large = random.below(16) == 0;  // enough for several threads and several tiles
  const std::int64_t channels = is_large ? random.pick({1, 3}) : random.pick({1, 2, 3, 3, 4, 9});
  spec.input_shape = {is_large ? 1 : random.pick({1, 2}), channels};
  spec.coordinate_batch = is_large ? 1 : random.pick({1, 2});
  spec.matrix_batch = is_large ? 1 : random.pick({1, 2});
  const double side = std::pow(
      is_large ? (spec.mode == Mode::cubic && rank == 3 ? 5'000 : 40'000) : 900, 1.0 / rank);
  for (int axis = 0; axis < rank; ++axis)
    spec.input_shape.push_back(std::llround(side * random.between(0.8, 1.2)));
  const int point_rank = spec.kind == MapKind::points ? random.pick({0, 1, 2, 4}) : rank;
  for (int axis = 0; axis < point_rank; ++axis) {
    spec.size.push_back(
        std::llround(std::pow(std::pow(side, rank) * (is_large ? 0.5 : 0.65), 1.0 / point_rank) *
                     random.between(0.8, 1.2)));
  }
  // A GPU needs the outer of four axes of points to merge.
  const auto draw_layout = [&](Layout common) {
    return point_rank > 3 ? common
                          : random.pick({Layout::contiguous, common, common, Layout::fortran,
                                         Layout::cropped, Layout::reversed});
  };
  spec.layout = draw_layout(Layout::channels_last);
  spec.coordinate_layout = draw_layout(Layout::planar);
  spec.reach = random.pick({1, 1, 7, 30});
  spec.non_finite = random.below(4) == 0;
  spec.directions = is_floating(spec.data_type) && !spec.non_finite && !is_large
                        ? random.pick({0, 0, 0, 1, 2})
                        : 0;
  if (spec.is_common) {
    spec.data_type = random.pick({float32, float32, float16, bfloat16});
    if (spec.coordinate_type == float64) spec.coordinate_type = bfloat16;
    spec.directions = 0;
  }
  return is_large;
}

// Each `group` of cases has its own pairs of factors.
Case case_of(const PixelCase& spec, const char* group, const std::vector<std::string>& more,
             bool is_slow) {
  std::vector<std::string> factors{
      group,
      std::to_string(spec.rank()) + "d",
      factor("", name_of(spec.mode)),
      factor("", name_of(spec.padding)),
      kMapKindNames.at(static_cast<int>(spec.kind)),
      spec.indexing == Indexing::xy ? "xy" : "ij",
      factor("", name_of(spec.data_type)),
      factor("data=", name_of(spec.layout)),
      spec.non_finite ? "non_finite" : "directions=" + std::to_string(spec.directions)};
  factors.insert(factors.end(), more.begin(), more.end());
  const auto is_short = [](DType dtype) { return dtype < DType::float64 || dtype == DType::uint8; };
  return {factors, [spec](std::span<const Target> targets) { return spec.run(targets); }, is_slow,
          spec.mode < Mode::label && spec.directions == 0 && is_short(spec.data_type) &&
              is_short(spec.result_type.value_or(spec.data_type)) &&
              spec.coordinate_type < DType::float64,
          strategies_for(spec)};
}

Case draw_case(int rank, PixelCase spec, Random& random) {
  const bool is_large = draw_arrays(rank, spec, random);
  return case_of(spec, spec.is_common ? "common_pixels" : "pixels", {}, is_large);
}

// Axes that are as short as the filters. Far positions have no defined pixel under a periodic rule.
void add_critical_cases(Random& random, std::vector<Case>& cases) {
  using enum DType;
  for (const int rank : {1, 2, 3}) {
    for (const Mode mode : {Mode::nearest, Mode::linear, Mode::cubic, Mode::label}) {
      for (const Padding padding : {Padding::zeros, Padding::border}) {
        for (std::int64_t side = 1; side <= 6; ++side) {
          PixelCase spec{
              .seed = random.bits(), .mode = mode, .padding = padding, .is_critical = true};
          spec.data_type = mode == Mode::label
                               ? uint8
                               : random.pick({float32, float32, float32, uint8, float16, float64});
          spec.coordinate_type = spec.data_type == float64 ? float64 : float32;
          spec.layout = random.pick({Layout::contiguous, Layout::channels_last});
          spec.input_shape = {1, rank == 3 ? random.pick({1, 2}) : random.pick({1, 3, 8})};
          for (int axis = 0; axis < rank; ++axis) spec.input_shape.push_back(side);
          spec.size = {kCriticalPositions * kWidestVector};
          cases.push_back(case_of(spec, "critical_pixels", {"side=" + std::to_string(side)}, true));
        }
      }
    }
  }
}

// Positions from a matrix have a range test of their own, which short axes can upset too.
void add_short_axis_cases(Random& random, std::vector<Case>& cases) {
  for (const int rank : {1, 2, 3}) {
    for (const Mode mode : {Mode::nearest, Mode::linear, Mode::cubic}) {
      for (std::int64_t side = 1; side <= 6; ++side) {
        PixelCase spec{.seed = random.bits(),
                       .kind = MapKind::affine,
                       .mode = mode,
                       .padding = random.pick({Padding::zeros, Padding::border}),
                       .input_shape = {1, random.pick({1, 3})}};
        for (int axis = 0; axis < rank; ++axis) {
          spec.input_shape.push_back(side);
          spec.size.push_back(axis == rank - 1 ? 2 * kWidestVector : 3);
        }
        cases.push_back(case_of(spec, "short_axes", {"side=" + std::to_string(side)}, false));
      }
    }
  }
}

// Many of the positions are whole, so that taps outside have no weight.
void add_nan_fill_cases(Random& random, std::vector<Case>& cases) {
  for (const int rank : {1, 2, 3}) {
    for (const Mode mode : {Mode::linear, Mode::cubic}) {
      for (const MapKind kind : {MapKind::points, MapKind::displacement, MapKind::affine}) {
        for (const DType dtype : {DType::float32, DType::float32, DType::bfloat16}) {
          PixelCase spec{.kind = kind, .mode = mode, .has_nan_fill = true};
          const bool is_large = draw_arrays(rank, spec, random);
          spec.data_type = dtype;
          spec.directions =
              0;  // a derivative that is always 0 stays 0, where the reference has NaN
          cases.push_back(case_of(spec, "pixels", {"nan_fill"}, is_large));
        }
      }
    }
  }
}

// With its prefilter, the reference has every pixel of a small image as a tap. So these are
// smaller.
void draw_spline_arrays(int rank, PixelCase& spec, Random& random) {
  spec.kind = static_cast<MapKind>(random.below(kMapKindNames.size()));
  while (draw_arrays(rank, spec, random)) spec.size = {};
  const std::int64_t longest = rank == 1 ? 200 : rank == 2 ? 16 : 7;
  for (int axis = 2; axis < rank + 2; ++axis)
    spec.input_shape[axis] = random.below(5) == 0 ? 1 + random.below(3) : longest - random.below(3);
  for (int axis = 0; axis < spec.size.size(); ++axis)
    spec.size[axis] = std::min<std::int64_t>(spec.size[axis], axis + 1 < spec.size.size() ? 3 : 19);
  if (rank == 3 && spec.prefilter && !is_periodic(spec.padding)) {
    // The margins of a volume have a hundred thousand pixels, and more in float64.
    spec.input_shape[0] = spec.input_shape[1] = 1;
    if (spec.data_type == DType::float64) spec.data_type = DType::float32;
    spec.coordinate_type = DType::float32;
  }
}

void add_spline_cases(Random& random, std::vector<Case>& cases) {
  for (const int rank : {1, 2, 2, 3}) {
    for (const Mode mode : kSplines) {
      for (const Padding padding : kPaddings) {
        for (const bool prefilter : {true, false}) {
          PixelCase spec{.mode = mode, .padding = padding, .prefilter = prefilter};
          spec.cutoff = random.pick({Cutoff::none, Cutoff::none, Cutoff::center, Cutoff::edge});
          draw_spline_arrays(rank, spec, random);
          spec.has_nan_fill = is_floating(spec.data_type) && spec.directions == 0 &&
                              (!prefilter || padding != Padding::zeros) && random.below(3) == 0;
          const bool has_margins = prefilter && !is_periodic(padding);
          cases.push_back(case_of(spec, "splines", {prefilter ? "prefilter" : "coefficients"},
                                  rank == 3 && has_margins));
        }
      }
    }
  }
}

void add_cutoff_cases(Random& random, std::vector<Case>& cases) {
  for (const int rank : {1, 2, 3}) {
    for (const Mode mode : {Mode::nearest, Mode::linear, Mode::cubic, Mode::label}) {
      for (const Padding padding : kPaddings) {
        for (const Cutoff cutoff : {Cutoff::center, Cutoff::edge}) {
          PixelCase spec{.mode = mode, .padding = padding, .cutoff = cutoff};
          // A division leaves it open on which side of the cutoff a position is.
          spec.kind = random.pick(
              {MapKind::points, MapKind::displacement, MapKind::affine, MapKind::affine_displaced});
          const bool is_large = draw_arrays(rank, spec, random);
          spec.has_nan_fill =
              is_floating(spec.data_type) && spec.directions == 0 && random.below(2) == 0;
          cases.push_back(
              case_of(spec, "cutoff", {cutoff == Cutoff::edge ? "edge" : "center"}, is_large));
        }
      }
    }
  }
}

// Each type as the input, as the result and as the points.
void add_type_cases(Random& random, std::vector<Case>& cases) {
  using enum DType;
  constexpr std::array kNumbers{float16, bfloat16, float32, float64, int8,  uint8,
                                int16,   uint16,   int32,   uint32,  int64, uint64};
  for (const DType dtype : kNumbers) {
    for (const Mode mode : {Mode::nearest, Mode::linear, Mode::cubic, Mode::label, Mode::spline3}) {
      for (const std::string role : {"input", "converted", "result", "points"}) {
        if (role == "points" && (is_floating(dtype) || mode != Mode::linear)) continue;
        PixelCase spec{.mode = mode, .padding = random.pick({Padding::zeros, Padding::mirror})};
        draw_spline_arrays(mode == Mode::spline3 ? 2 : random.pick({1, 2, 3}), spec, random);
        spec.directions = 0;
        if (role == "points") {
          spec = {.seed = spec.seed,
                  .coordinate_type = dtype,
                  .input_shape = {1, 3, 9, 8},
                  .size = {40},
                  .reach = 7};
        } else if (role == "result") {
          spec.data_type = random.pick({uint8, int16});
          spec.result_type = dtype;
        } else {
          spec.data_type = dtype;
          if (role == "converted") spec.result_type = dtype == float32 ? bfloat16 : float32;
        }
        cases.push_back(case_of(spec, "types", {role + '=' + std::string(name_of(dtype))}, false));
      }
    }
  }
}

}  // namespace

std::vector<Case> pixel_cases() {
  Random random(3);
  std::vector<Case> cases;
  for (const int rank : {1, 2, 2, 3}) {
    for (const Mode mode : {Mode::nearest, Mode::linear, Mode::linear, Mode::cubic, Mode::label}) {
      for (const Padding padding : kPaddings) {
        for (std::size_t kind = 0; kind < kMapKindNames.size(); ++kind) {
          cases.push_back(draw_case(
              rank, {.kind = static_cast<MapKind>(kind), .mode = mode, .padding = padding},
              random));
        }
      }
    }
  }
  add_critical_cases(random, cases);
  add_nan_fill_cases(random, cases);
  add_short_axis_cases(random, cases);
  add_spline_cases(random, cases);
  add_cutoff_cases(random, cases);
  add_type_cases(random, cases);
  return cases;
}

std::vector<Case> common_pixel_cases() {
  constexpr int kDraws = 2;
  Random random(5);
  std::vector<Case> cases;
  for (const CommonFilter& filter : kCommonFilters) {
    for (const MapKind kind :
         {MapKind::points, MapKind::displacement, MapKind::affine, MapKind::affine_displaced}) {
      for (int draw = 0; draw < kDraws; ++draw) {
        cases.push_back(draw_case(
            filter.rank,
            {.kind = kind, .mode = filter.mode, .padding = filter.padding, .is_common = true},
            random));
      }
    }
  }
  return cases;
}

}  // namespace gridwarp::conformance
