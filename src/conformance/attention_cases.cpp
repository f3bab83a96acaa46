// The cases of deformable attention.
#include "conformance/attention_cases.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "conformance/grid_sample_case.h"
#include "conformance/judge.h"
#include "reference/deformable_attention.h"

namespace gridwarp::conformance {
namespace {

struct Structure {
  std::string_view name;
  std::vector<Dims> shapes;
  std::vector<std::int64_t> points;  // one count for all levels, or one for each
  std::int64_t queries;
  bool is_slow = false;
};

std::vector<Structure> structures() {
  return {{"detector", {{9, 13}, {5, 7}, {3, 4}, {2, 2}}, {4}, 5},
          {"uneven", {{6, 5}, {1, 7}, {4, 1}}, {3, 0, 6}, 7},
          {"volume", {{3, 4, 5}, {1, 2, 2}}, {2}, 6},
          {"few_queries", {{40, 31}}, {1}, 3},
          {"many_queries", {{4, 6}, {3, 2}}, {3}, 75, true},
          {"many_points", {{5, 4}, {2, 3}}, {19}, 3, true},
          {"uneven_volume", {{2, 3, 4}, {3, 1, 2}}, {11, 2}, 35, true},
          {"many_levels", std::vector<Dims>(45, {2, 3}), {1}, 2, true}};
}

struct Types {
  DType value;
  DType locations;
  DType weights;
};

enum class Places : std::uint8_t { scattered, ties, hostile };

struct AttentionCase {
  [[nodiscard]] Failures run(std::span<const Target> targets) const;

  [[nodiscard]] double location(Random& random) const {
    // Half pixels of an axis of up to 4, and whole ones of an axis of 1, 2 or 4.
    if (places == Places::ties) return static_cast<double>(random.below(13) - 2) / 8;
    if (places == Places::hostile && random.below(8) == 0)
      return random.pick({std::nan(""), kInfinity, -kInfinity, 1e4, -3e9, 3e38});
    return random.between(-0.2, 1.2);
  }

  std::uint64_t seed;
  Structure structure;
  Types types;
  std::int64_t batch;
  std::int64_t heads;
  std::int64_t channels;
  Layout feature_layout;
  Layout sample_layout;
  Places places;
};

Failures AttentionCase::run(std::span<const Target> targets) const {
  const auto& [name, shapes, points, queries, is_slow] = structure;
  Pyramid pyramid{shapes};
  Dims sample_shape{batch, queries, heads};
  if (points.size() > 1) {
    pyramid.points_per_level = points;
    sample_shape.push_back(std::reduce(points.begin(), points.end()));
  } else {
    sample_shape.push_back(std::ssize(shapes));
    sample_shape.push_back(points[0]);
  }
  Dims location_shape = sample_shape;
  location_shape.push_back(shapes[0].size());
  Dims value_shape{batch, 0, heads, channels};
  for (const Dims& shape : shapes) value_shape[1] += reference::element_count(shape);
  const Dims output_shape{batch, queries, heads * channels};

  Random random(seed);
  const auto data = [&](std::int64_t) {
    return data_value(types.value, places == Places::hostile, random);
  };
  const Array value(types.value, value_shape, feature_layout, data);
  const Array locations(types.locations, location_shape, sample_layout,
                        [&](std::int64_t) { return location(random); });
  const Array weights(types.weights, sample_shape, sample_layout, data);
  const Array upstream(types.value, output_shape, feature_layout, data);

  const auto exact = reference::deformable_attention(value.view(), pyramid, locations.view(),
                                                     weights.view(), upstream.view());
  const DType summed = sum_type(sum_type(types.value, types.locations), types.weights);
  const Expected output(exact.output, types.value, summed);
  // The scale is a sum of two exponents, each of which may overstate its number by a factor of 2.
  const double step = fixed_point_step(
      reference::element_count(sample_shape) / batch / heads,
      2 * largest_finite(upstream.view()) * largest_finite(weights.view()), summed);
  const Expected float_gradient(exact.grad_value, types.value, summed);
  const Expected fixed_gradient(exact.grad_value, types.value, summed, step);
  const Expected location_gradient(exact.grad_locations, types.locations, summed);
  const Expected weight_gradient(exact.grad_weights, types.weights, summed);

  Judge judge;
  for (const Target& target : targets) {
    Array result(types.value, output_shape, writable(feature_layout));
    deformable_attention(value.view(), pyramid, locations.view(), weights.view(), result.view(),
                         target.context);
    judge.check(target, "output", std::move(result), output);
    const auto backward = [&](bool need_value, bool need_locations, bool need_weights) {
      Array to_value(types.value, value_shape, writable(feature_layout));
      Array to_locations(types.locations, location_shape, writable(sample_layout));
      Array to_weights(types.weights, sample_shape, writable(sample_layout));
      AttentionGradients gradients;
      if (need_value) gradients.value = to_value.view();
      if (need_locations) gradients.locations = to_locations.view();
      if (need_weights) gradients.weights = to_weights.view();
      deformable_attention_backward(upstream.view(), value.view(), pyramid, locations.view(),
                                    weights.view(), gradients, target.context);
      if (need_value) {
        judge.check(target, "grad_value", std::move(to_value),
                    target.sums_in_fixed_point() ? fixed_gradient : float_gradient);
      }
      if (need_locations)
        judge.check(target, "grad_locations", std::move(to_locations), location_gradient);
      if (need_weights) judge.check(target, "grad_weights", std::move(to_weights), weight_gradient);
    };
    // Neighbouring targets take turns, so leaving a gradient out must not change another's bits.
    if ((&target - targets.data()) % 2 == 0) {
      backward(true, true, true);
    } else {
      backward(true, false, false);
      backward(false, true, false);
      backward(false, false, true);
    }
  }
  return judge.failures();
}

Case case_of(const AttentionCase& spec) {
  constexpr std::array kPlaces{"scattered", "ties", "hostile"};
  const auto& [value, locations, weights] = spec.types;
  return {{"deformable_attention", std::string(spec.structure.name), factor("", name_of(value)),
           factor("locations=", name_of(locations)), factor("weights=", name_of(weights)),
           factor("channels=", std::to_string(spec.channels)),
           factor("features=", name_of(spec.feature_layout)),
           factor("samples=", name_of(spec.sample_layout)),
           kPlaces.at(static_cast<std::size_t>(spec.places))},
          [spec](std::span<const Target> targets) { return spec.run(targets); },
          spec.structure.is_slow || spec.channels > 32,
          sum_type(sum_type(value, locations), weights) != DType::float64};
}

}  // namespace

std::vector<Case> attention_cases() {
  using enum DType;
  using enum Layout;
  constexpr std::array<Types, 6> kTypes{{{float32, float32, float32},
                                         {float64, float64, float64},
                                         {float16, float16, float16},
                                         {bfloat16, float32, float32},
                                         {float16, float32, bfloat16},
                                         {float32, float64, float32}}};
  std::vector<Case> cases;
  Random random(1);
  const auto layout = [&] {
    return random.pick(
        {contiguous, contiguous, contiguous, planar, fortran, sliced, cropped, reversed, repeated});
  };
  for (const Structure& structure : structures()) {
    for (const Types& types : kTypes) {
      for (const Places places : {Places::scattered, Places::ties, Places::hostile}) {
        const std::int64_t channels = random.pick({1, 5, 8, 16, 32, 48});
        cases.push_back(case_of({random.bits(), structure, types, 1 + random.below(2),
                                 1 + random.below(3), channels, layout(), layout(), places}));
      }
    }
    // Dense float32, which the CPU reads in place, and heads that are wider than a block.
    for (const std::int64_t channels : {32, 530}) {
      cases.push_back(case_of({random.bits(), structure, kTypes[0], 1, 2, channels, contiguous,
                               contiguous, Places::scattered}));
    }
  }
  return cases;
}

}  // namespace gridwarp::conformance
