// The cases of the pixel functions: the whole product of rank, mode, boundary and kind of map, with
// the other factors drawn from a fixed seed. Coordinates lie on a binary lattice, so that ties are
// common and every way to compute a position is exact.
#include <array>
#include <cmath>
#include <limits>

#include "conformance/cpu_strategies.h"
#include "conformance/critical.h"
#include "conformance/grid_sample_case.h"
#include "conformance/judge.h"
#include "conformance/strategies.h"
#include "core/element.h"
#include "reference/pixels.h"

namespace gridwarp::conformance {
namespace {

enum class MapKind : std::uint8_t {
  points,
  displacement,
  affine,
  projective,
  affine_displaced,
  projective_displaced
};

constexpr std::array kMapKindNames{"points",     "displacement",     "affine",
                                   "projective", "affine_displaced", "projective_displaced"};

struct PixelCase {
  [[nodiscard]] Failures run(std::span<const Target> targets) const;

  [[nodiscard]] int rank() const { return input_shape.size() - 2; }
  [[nodiscard]] bool has_matrix() const { return kind >= MapKind::affine; }
  [[nodiscard]] bool has_coordinates() const {
    return kind != MapKind::affine && kind != MapKind::projective;
  }

  [[nodiscard]] bool is_projective() const {
    return kind == MapKind::projective || kind == MapKind::projective_displaced;
  }
  [[nodiscard]] std::int64_t positions_batch() const {
    return std::max(has_coordinates() ? coordinate_batch : 1, has_matrix() ? matrix_batch : 1);
  }

  [[nodiscard]] Dims coordinates_shape(std::int64_t batch) const {
    Dims shape{batch};
    for (const std::int64_t side : size) shape.push_back(side);
    shape.push_back(rank());
    return shape;
  }

  std::uint64_t seed = 0;
  MapKind kind = MapKind::points;
  Mode mode = Mode::linear;
  Padding padding = Padding::zeros;
  Indexing indexing = Indexing::xy;
  DType data_type = DType::float32;
  DType coordinate_type = DType::float32;
  DType matrix_type = DType::float32;
  Dims input_shape{};
  Dims size{};
  std::int64_t coordinate_batch = 1;
  std::int64_t matrix_batch = 1;
  Layout layout = Layout::contiguous;
  Layout coordinate_layout = Layout::contiguous;
  double reach = 1;  // of the coordinates, in pixels
  bool non_finite = false;
  int directions = 0;
  bool is_critical = false;  // whole vectors of equal points, at each critical_position() in turn
  bool has_nan_fill = false;
  bool is_common = false;  // then it has no fill, no directions and no float64
};

double on_lattice(double value, double steps) { return std::round(value * steps) / steps; }

// The arrays of a Map.
struct MapArrays {
  MapArrays(const PixelCase& spec, Random& random) : map{spec.indexing} {
    const int rank = spec.rank();
    const auto add = [&](DType dtype, const Dims& shape,
                         const std::function<double(std::int64_t)>& value_at) {
      return ConstView(arrays.emplace_back(dtype, shape, spec.coordinate_layout, value_at).view());
    };
    if (spec.has_coordinates()) {
      (spec.kind == MapKind::points ? map.points : map.displacement) =
          add(spec.coordinate_type, spec.coordinates_shape(spec.coordinate_batch),
              [&](std::int64_t at) {
                if (spec.is_critical) return critical_position(at / rank / kWidestVector);
                if (spec.non_finite && random.below(20) == 0)
                  return random.pick({kInfinity, -kInfinity, std::nan("")});
                return on_lattice(random.between(-spec.reach, spec.reach) +
                                      (spec.kind == MapKind::points ? 4 : 0),
                                  8);
              });
    }
    if (spec.has_matrix()) {
      // A vote is too close to call for the inexact weights that a division gives.
      const bool is_projective = spec.is_projective();
      const double tilt = spec.mode == Mode::label ? 0 : 0.01;
      const double sign = is_projective ? random.pick({1, -1}) : 1;
      const std::int64_t rows = rank + (is_projective ? 1 : 0);
      map.matrix = add(spec.matrix_type, {spec.matrix_batch, rows, rank + 1}, [&](std::int64_t at) {
        const std::int64_t row = at / (rank + 1) % rows;
        const std::int64_t column = at % (rank + 1);
        if (row == rank)
          return sign * (column == rank ? 1 : on_lattice(random.between(0, tilt), 1024));
        return sign * on_lattice(column == rank
                                     ? random.between(-3, 3)
                                     : random.between(-0.3, 0.3) + (row == column ? 1 : 0),
                                 8);
      });
    }
    positions = spec.coordinates_shape(spec.positions_batch());
    for (int which = 0; which < spec.directions; ++which) {
      directions.push_back(add(spec.coordinate_type, positions,
                               [&](std::int64_t) { return random.between(-0.5, 0.5); }));
    }
    map.directions = directions;
  }

  std::vector<Array> arrays;
  std::vector<ConstView> directions;
  Map map;
  Dims positions;
};

// Holds matrix_backward to the reference, from the reference's own gradient of the positions.
void check_matrix(const PixelCase& spec, const Map& map, const reference::Tensor& exact_positions,
                  std::span<const Target> targets, Judge& judge) {
  const DType summed = sum_type(spec.data_type, spec.coordinate_type);
  const Array upstream(summed, exact_positions.shape, Layout::planar,
                       [&](std::int64_t at) { return exact_positions.values[at]; });
  const auto exact = reference::matrix_backward(upstream.view(), map);
  for (const Target& target : targets) {
    Array to_displacement(spec.coordinate_type, exact.grad_displacement.value.shape,
                          spec.coordinate_layout);
    Array to_matrix(spec.matrix_type, exact.grad_matrix.value.shape, spec.coordinate_layout);
    MatrixGradients gradients;
    if (map.displacement) gradients.displacement = to_displacement.view();
    if (!runs_shaders(target.kind())) gradients.matrix = to_matrix.view();
    matrix_backward(upstream.view(), map, gradients, target.context);
    if (gradients.displacement)
      judge.check(target, "grad_displacement", std::move(to_displacement),
                  {exact.grad_displacement, spec.coordinate_type, summed});
    if (gradients.matrix)
      judge.check(target, "grad_matrix", std::move(to_matrix),
                  {exact.grad_matrix, spec.matrix_type, DType::float64});
  }
}

Failures PixelCase::run(std::span<const Target> targets) const {
  Random random(seed);
  const std::array palette{data_value(data_type, false, random),
                           data_value(data_type, false, random),
                           data_value(data_type, false, random)};
  const auto data = [&](std::int64_t) {
    return mode == Mode::label ? palette.at(random.below(3)) : data_value(data_type, false, random);
  };
  const Array input(data_type, input_shape, layout, data);
  const MapArrays arrays(*this, random);
  const Map& map = arrays.map;
  const Dims shape = resample_output_shape(input.view(), map, size);
  const Array upstream(data_type, shape, layout, data);
  std::vector<double> fills(random.below(2) * input_shape[1]);
  for (double& fill : fills) fill = data(0);
  PixelOptions options{mode, padding, data(0), fills};
  if (is_common) options = {mode, padding};
  if (has_nan_fill) (fills.empty() ? options.fill : fills.back()) = std::nan("");

  const auto exact = reference::resample(input.view(), map, upstream.view(), options);
  const DType summed = sum_type(data_type, has_coordinates() ? coordinate_type : data_type);
  const Expected output = mode == Mode::nearest || mode == Mode::label
                              ? Expected(exact.output, data_type, DType::float64)
                              : Expected(exact.output, data_type, summed);
  const double step = step_of(upstream.view(), input_shape, arrays.directions, summed);
  const bool has_gradients = mode != Mode::label && is_floating(data_type);

  const StrategyTargets strategies(
      targets, {input.view(), shape, mode, summed, !map.points, directions, has_gradients}, seed);
  Judge judge;
  for (const Target& target : strategies.all()) {
    Array result(data_type, shape, layout);
    resample(input.view(), map, result.view(), options, target.context);
    judge.check(target, "output", std::move(result), output);
    if (!has_gradients) continue;
    const Expected input_gradient(exact.grad_input, data_type, summed,
                                  target.sums_in_fixed_point() ? step : 0);
    Array grad_input(data_type, input_shape, layout);
    Array grad_positions(coordinate_type, arrays.positions, coordinate_layout);
    resample_backward(upstream.view(), input.view(), map,
                      {grad_input.view(), grad_positions.view()}, options, target.context);
    judge.check(target, "grad_input", std::move(grad_input), input_gradient);
    judge.check(target, "grad_positions", std::move(grad_positions),
                {exact.grad_grid, coordinate_type, summed});
    if (!map.points || directions > 0 || input_shape[0] != shape[0]) continue;
    Array spread(data_type, input_shape, layout);
    splat(upstream.view(), *map.points, indexing, spread.view(), options, target.context);
    judge.check(target, "splat", std::move(spread), input_gradient);
  }
  if (has_gradients && has_matrix())
    check_matrix(*this, map, exact.grad_grid.value, targets, judge);
  return strategies.checked(judge.failures());
}

std::vector<Strategy> strategies_for(const PixelCase& spec) {
  std::vector<Strategy> strategies = LeanFacts{{spec.rank(), spec.mode, spec.padding},
                                               spec.data_type,
                                               spec.coordinate_type,
                                               !spec.is_common,
                                               spec.directions == 0 && !spec.is_projective()}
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
        std::llround(std::pow(std::pow(side, rank) * (is_large ? 0.5 : 0.4), 1.0 / point_rank) *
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
  return {factors, [spec](std::span<const Target> targets) { return spec.run(targets); }, is_slow,
          spec.mode != Mode::label && spec.directions == 0 && spec.data_type != DType::float64 &&
              spec.coordinate_type != DType::float64,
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

}  // namespace

std::vector<Case> pixel_cases() {
  Random random(3);
  std::vector<Case> cases;
  for (const int rank : {1, 2, 2, 3}) {
    for (const Mode mode : {Mode::nearest, Mode::linear, Mode::linear, Mode::cubic, Mode::label}) {
      for (const Padding padding :
           {Padding::zeros, Padding::border, Padding::reflection, Padding::mirror, Padding::wrap}) {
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
