// Makes the data of one case, and runs it.
#include "conformance/grid_sample_case.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "conformance/cpu_strategies.h"
#include "conformance/judge.h"
#include "conformance/random.h"
#include "core/element.h"
#include "reference/grid_sample.h"

namespace gridwarp::conformance {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

double coordinate(const GridSampleCase& spec, std::int64_t element, Random& random) {
  const int rank = spec.input_shape.size() - 2;
  const auto axis = static_cast<int>(element % rank);
  const auto n = static_cast<double>(spec.input_shape[rank + 1 - axis]);
  switch (spec.grid_kind) {
    case GridKind::smooth: {
      std::int64_t index = element / rank;
      for (int inner = 0; inner < axis; ++inner) index /= spec.grid_shape[rank - inner];
      const std::int64_t size = spec.grid_shape[rank - axis];
      const double along = (static_cast<double>(index % size) + 0.5) / static_cast<double>(size);
      return 1.9 * (along - 0.5) + std::sin(0.003 * static_cast<double>(element)) / n;
    }
    case GridKind::far: return random.between(-9, 9);
    case GridKind::ties: {
      const double position = std::round(random.between(-4 * n, 6 * n)) / 2;
      return spec.align_corners ? 2 * position / std::max(n - 1, 1.0) - 1
                                : (2 * position + 1) / n - 1;
    }
    case GridKind::hostile: {
      // Under a periodic rule, which pixel a huge finite coordinate reads is not defined.
      const bool periodic = spec.padding != Padding::zeros && spec.padding != Padding::border;
      const double huge = periodic ? kInfinity : random.pick({1e4, 3e9, 1e20, 3e38});
      if (random.below(8) == 0) return random.pick({kNan, kInfinity, -kInfinity, huge, -huge});
      break;
    }
    case GridKind::scattered: break;
  }
  return random.between(-1.2, 1.2);
}

}  // namespace

double data_value(DType dtype, bool non_finite, Random& random) {
  if (is_floating(dtype)) {
    if (non_finite && random.below(200) == 0) return random.pick({kNan, kInfinity, -kInfinity});
    return random.between(-2, 2);
  }
  if (dtype == DType::boolean) return static_cast<double>(random.below(2));
  // The whole range, so that cubic saturates, and a label uses all of its bytes.
  const double range = std::ldexp(1, 8 * size_of(dtype));
  const bool is_signed = name_of(dtype).starts_with('i');
  return std::floor(random.between(0, range) - (is_signed ? range / 2 : 0));
}

double largest_finite(const ConstView& view) {
  double largest = 0;
  for (const double value : reference::Tensor(view).values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

double step_of(const ConstView& upstream, const Dims& input_shape,
               std::span<const ConstView> directions, DType summed) {
  const auto longest_axis =
      static_cast<double>(*std::max_element(input_shape.begin() + 2, input_shape.end()));
  double largest = largest_finite(upstream);
  for (const ConstView& direction : directions)
    largest *= 32 * largest_finite(direction) * longest_axis / 2;
  const std::int64_t planes = std::max<std::int64_t>(input_shape[0] * input_shape[1], 1);
  return fixed_point_step(reference::element_count(upstream.shape) / planes, largest, summed);
}

Failures GridSampleCase::run(std::span<const Target> usual) const {
  Random random(seed);
  const auto data = [&](std::int64_t) { return data_value(data_type, non_finite_data, random); };
  const Array input(data_type, input_shape, input_layout, data);
  const Array grid(grid_type, grid_shape, grid_layout,
                   [&](std::int64_t element) { return coordinate(*this, element, random); });
  const Dims shape = grid_sample_output_shape(input.view(), grid.view());
  const Array upstream(data_type, shape, output_layout, data);
  std::vector<Array> direction_arrays;
  std::vector<ConstView> along;
  for (int which = 0; which < directions; ++which) {
    direction_arrays.emplace_back(grid_type, grid_shape, which == 0 ? grid_layout : Layout::planar,
                                  [&](std::int64_t) { return random.between(-0.5, 0.5); });
    along.push_back(direction_arrays.back().view());
  }

  GridSampleOptions options{mode, padding, align_corners};
  std::vector<double> fills(fill_kind == FillKind::per_channel ? input_shape[1] : 0);
  for (double& fill : fills) fill = data_value(data_type, false, random);
  options.channel_fill = fills;
  if (fill_kind == FillKind::scalar) options.fill = data(0);

  const auto exact =
      reference::grid_sample(input.view(), grid.view(), upstream.view(), options, along);
  // Nearest copies its pixels, so nothing is lost to summing.
  const DType summed = sum_type(data_type, grid_type);
  const Expected output(exact.output, data_type, mode == Mode::nearest ? DType::float64 : summed);
  const Expected float_gradient(exact.grad_input, data_type, summed);
  std::optional<Expected> fixed_gradient;
  if (std::ranges::any_of(usual, &Target::sums_in_fixed_point)) {
    fixed_gradient.emplace(exact.grad_input, data_type, summed,
                           step_of(upstream.view(), input_shape, along, summed));
  }
  const Expected grid_gradient(exact.grad_grid, grid_type, summed);

  const StrategyTargets strategies(
      usual, {input.view(), shape, mode, summed, false, directions, is_common_type(data_type)},
      seed);
  const std::span<const Target> targets = strategies.all();
  Judge judge;
  for (const Target& target : targets) {
    Array result(data_type, shape, writable(output_layout));
    grid_sample_derivative(input.view(), grid.view(), along, result.view(), options,
                           target.context);
    judge.check(target, "output", std::move(result), output);
    if (!(target.has_integer_gradients() ? is_common_type(data_type) : is_floating(data_type)))
      continue;

    const Expected& input_gradient =
        fixed_gradient && target.sums_in_fixed_point() ? *fixed_gradient : float_gradient;
    const auto backward = [&](bool need_input, bool need_grid) {
      Array grad_input(data_type, input_shape, writable(input_layout));
      Array grad_grid(grid_type, grid_shape, writable(grid_layout));
      GridSampleGradients gradients;
      if (need_input) gradients.input = grad_input.view();
      if (need_grid) gradients.grid = grad_grid.view();
      grid_sample_derivative_backward(upstream.view(), input.view(), grid.view(), along, gradients,
                                      options, target.context);
      if (need_input) judge.check(target, "grad_input", std::move(grad_input), input_gradient);
      if (need_grid) judge.check(target, "grad_grid", std::move(grad_grid), grid_gradient);
    };
    // Neighbouring targets take turns, so leaving a gradient out must not change the other's bits.
    if ((&target - targets.data()) % 2 == 0) {
      backward(true, true);
    } else {
      backward(true, false);
      backward(false, true);
    }
  }
  return strategies.checked(judge.failures());
}

}  // namespace gridwarp::conformance
