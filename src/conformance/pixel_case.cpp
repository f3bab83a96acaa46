#include "conformance/pixel_case.h"

#include <array>
#include <cmath>

#include "conformance/cpu_strategies.h"
#include "conformance/critical.h"
#include "conformance/grid_sample_case.h"
#include "conformance/judge.h"
#include "core/element.h"
#include "core/prefilter.h"
#include "reference/pixels.h"

namespace gridwarp::conformance {
namespace {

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

// What the CPU's strategies are given in the place of the input, if there is a prefilter.
ConstView coefficients_of(const PixelCase& spec, DType summed) {
  ConstView view{.dtype = summed, .shape = spec.input_shape, .strides = spec.input_shape};
  const int margin =
      is_periodic(spec.padding) ? 0 : horizon_of(spec.mode, summed == DType::float64);
  std::int64_t stride = spec.input_shape[1] < 8 ? 1 : spec.input_shape[1];
  for (int axis = view.shape.size() - 1; axis >= 2; stride *= view.shape[axis--]) {
    view.shape[axis] += std::int64_t{2} * margin;
    view.strides[axis] = stride;
  }
  return view;
}

}  // namespace

Failures PixelCase::run(std::span<const Target> targets) const {
  Random random(seed);
  const auto label = [&] {
    const double value = data_value(data_type, false, random);
    return is_floating(data_type) ? std::round(value) : value;
  };
  const std::array palette{label(), label(), label()};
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
  options.cutoff = cutoff;
  options.prefilter = prefilter;
  options.dtype = result_type;
  if (has_nan_fill) (fills.empty() ? options.fill : fills.back()) = std::nan("");

  const auto exact = reference::resample(input.view(), map, upstream.view(), options);
  const DType stored = result_type.value_or(data_type);
  const bool moves_bits = (mode == Mode::nearest || mode == Mode::label) && stored == data_type;
  const bool is_wide = stored == DType::float64 || is_wide_integer(coordinate_type) ||
                       (!moves_bits && (is_wide_integer(data_type) || is_wide_integer(stored)));
  const DType summed = is_wide
                           ? DType::float64
                           : sum_type(data_type, has_coordinates() ? coordinate_type : data_type);
  const Expected output(exact.output, stored, moves_bits ? DType::float64 : summed);
  const double step = step_of(upstream.view(), input_shape, arrays.directions, summed);
  const bool has_gradients =
      mode != Mode::label && is_floating(data_type) && is_floating(coordinate_type);

  const bool has_prefilter = is_spline(mode) && prefilter;
  const StrategyTargets strategies(
      targets,
      {has_prefilter ? coefficients_of(*this, summed) : input.view(), shape, mode, summed,
       !map.points, directions, has_gradients, stored != data_type},
      seed);
  Judge judge;
  for (const Target& target : strategies.all()) {
    Array result(stored, shape, layout);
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

}  // namespace gridwarp::conformance
