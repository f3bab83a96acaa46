// Checks the arguments of deformable attention, and turns them into an Attention for a back end.
#include "gridwarp/deformable_attention.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "api/checks.h"
#include "api/composed_attention.h"
#include "api/sampling.h"

namespace gridwarp {
namespace {

// Returns the levels, without their samples.
std::vector<Level> check_shapes(const Checker& check, std::span<const Dims> shapes,
                                const Dims& value) {
  if (shapes.empty()) check.fail("shapes is empty, expected at least one level");
  std::vector<Level> levels;
  std::int64_t pixels = 0;
  for (const Dims& shape : shapes) {
    if (shape.size() < 2 || shape.size() > 3 || shape.size() != shapes[0].size())
      check.fail("shapes has the level ", shape, ", expected all pairs or all triples");
    const std::int64_t count = check.element_count("a level of shapes", shape);
    if (count == 0) check.fail("shapes has the empty level ", shape);
    if (count > kMaxExtent || pixels > kMaxExtent) check.fail("shapes overflows at ", shape);
    Level& level = levels.emplace_back(Level{{1, 1, 1}, pixels, 0, 0});
    std::reverse_copy(shape.begin(), shape.end(), level.extent);
    pixels += count;
  }
  if (pixels != value[1]) {
    check.fail("shapes adds up to ", pixels, " pixels, but value has shape ", value, ", with ",
               value[1]);
  }
  return levels;
}

void count_samples(const Checker& check, std::span<const std::int64_t> counts,
                   const Dims& locations, std::vector<Level>& levels) {
  if (!counts.empty() && counts.size() != levels.size()) {
    check.fail("points_per_level has ", counts.size(), " counts, but shapes has ", levels.size(),
               " levels");
  }
  std::int64_t samples = 0;
  for (std::size_t index = 0; index < levels.size(); ++index) {
    const std::int64_t count = counts.empty() ? locations[4] : counts[index];
    levels[index].first_sample = samples;
    levels[index].samples = count;
    if (count < 0 || __builtin_add_overflow(samples, count, &samples))
      check.fail("points_per_level has the count ", count);
  }
  if (!counts.empty() && samples != locations[3]) {
    check.fail("points_per_level adds up to ", samples, ", but locations has shape ", locations,
               ", with ", locations[3]);
  }
}

std::vector<Level> check_levels(const Checker& check, const Dims& value, const Pyramid& pyramid,
                                const Dims& locations, const Dims& weights) {
  if (value.size() != 4) check.fail("value has shape ", value, ", expected (N, S, M, D)");
  check.element_count("value", value);
  check.element_count("locations", locations);
  std::vector<Level> levels = check_shapes(check, pyramid.shapes, value);
  const int rank = pyramid.shapes[0].size();
  const bool is_flat = !pyramid.points_per_level.empty();
  if (locations.size() != (is_flat ? 5 : 6) || locations[0] != value[0] ||
      locations[2] != value[2] || (!is_flat && locations[3] != std::ssize(levels)) ||
      locations[locations.size() - 1] != rank) {
    check.fail("locations has shape ", locations, ", expected (", value[0], ", Q, ", value[2], ", ",
               is_flat ? "the sum of points_per_level" : std::to_string(levels.size()) + ", P",
               ", ", rank, ")",
               !is_flat && locations.size() == 5 ? ", or else points_per_level" : "");
  }
  const auto expected = Dims(std::span(locations).first(locations.size() - 1));
  if (weights != expected) check.fail("weights has shape ", weights, ", expected ", expected);
  count_samples(check, pyramid.points_per_level, locations, levels);
  return levels;
}

Dims attended_shape(const Checker& check, const Dims& value, const Dims& locations) {
  Dims shape{value[0], locations[1], value[2] * value[3]};
  check.element_count("the output", shape);
  return shape;
}

FeatureArray as_value(const Argument& argument) {
  const Dims& strides = argument.strides;
  return {{argument.placed, argument.dtype, strides[0], strides[1], strides[2]}, strides[3]};
}

// The arguments that forward and backward share.
class AttentionCall {
 public:
  AttentionCall(std::string_view name, const ConstView& value_view, const Pyramid& pyramid,
                const ConstView& locations_view, const ConstView& weights_view,
                const Context& context, std::size_t* measured = nullptr)
      : route(context, value_view.device, measured),
        check(name, &route),
        value(check.input("value", value_view)),
        locations(check.input("locations", locations_view)),
        weights(check.input("weights", weights_view)),
        levels(check_levels(check, value.shape, pyramid, locations.shape, weights.shape)),
        shape(attended_shape(check, value.shape, locations.shape)) {
    for (const Argument* argument : {&value, &locations, &weights})
      check.require_floating(*argument);
    attention = {.rank = pyramid.shapes[0].size(),
                 .batch = shape[0],
                 .pixels = value.shape[1],
                 .queries = shape[1],
                 .heads = value.shape[2],
                 .channels = value.shape[3],
                 .samples = levels.back().first_sample + levels.back().samples,
                 .levels = levels,
                 .float64 = needs_float64(),
                 .value = as_value(value),
                 .locations = as_samples(locations),
                 .weights = as_samples(weights)};
  }

  [[nodiscard]] FeatureArray as_output(const Argument& argument) const {
    const Dims& strides = argument.strides;
    return {{argument.placed, argument.dtype, strides[0], strides[1], strides[2] * value.shape[3]},
            strides[2]};
  }

  [[nodiscard]] SampleArray as_samples(const Argument& argument) const {
    const Dims& strides = argument.strides;
    const int last = weights.shape.size() - 1;
    return {{argument.placed, argument.dtype, strides[0], strides[1], strides[2]},
            strides[last],
            last == 3 ? 0 : strides[3] - weights.shape[4] * strides[4],
            strides.size() > last + 1 ? strides[last + 1] : 0};
  }

  Route route;
  Checker check;
  Argument value;
  Argument locations;
  Argument weights;
  std::vector<Level> levels;
  Dims shape;
  Attention attention;

 private:
  // float32 kernels count pixels in 32 bits, and hold the index on each axis as a float.
  [[nodiscard]] bool needs_float64() const {
    const auto is_huge = [](const Level& level) {
      return std::ranges::max(level.extent) > Sampling::kMaxExtent32;
    };
    return value.dtype == DType::float64 || locations.dtype == DType::float64 ||
           weights.dtype == DType::float64 || std::ranges::any_of(levels, is_huge) ||
           value.shape[1] > std::numeric_limits<std::int32_t>::max();
  }
};

// Vulkan and Metal have no kernels of their own. A call on host arrays stays on the host, and
// sends its sampling to them.
bool is_composed(const ConstView& value, const Context& context) {
  const DeviceKind kind = context.device.value_or(Device{}).kind;
  return value.device.kind == DeviceKind::cpu &&
         (kind == DeviceKind::vulkan || kind == DeviceKind::metal);
}

void forward(const ConstView& value, const Pyramid& pyramid, const ConstView& locations,
             const ConstView& weights, const View& output, const Context& context,
             std::size_t* measured) {
  const Context host;
  const bool composes = measured == nullptr && is_composed(value, context);
  AttentionCall call("deformable_attention", value, pyramid, locations, weights,
                     composes ? host : context, measured);
  const Argument checked = call.check.output("output", output, call.shape, value.dtype);
  if (checked.elements == 0) return;
  const FeatureArray result = call.as_output(checked);
  if (composes) return compose_attention(call.attention, result, context);
  const auto work = [&](Backend& backend) { backend.attend(call.attention, result); };
  call.route.run(std::cref(work));
}

void backward(const ConstView& grad_output, const ConstView& value, const Pyramid& pyramid,
              const ConstView& locations, const ConstView& weights,
              const AttentionGradients& gradients, const Context& context, std::size_t* measured) {
  const Context host;
  const bool composes = measured == nullptr && is_composed(value, context);
  AttentionCall call("deformable_attention_backward", value, pyramid, locations, weights,
                     composes ? host : context, measured);
  Checker& check = call.check;
  const Argument upstream = check.input("grad_output", grad_output);
  check.require_shape(upstream, call.shape);
  check.require_type(upstream, value.dtype);
  const auto like = [&](const ConstView& argument, std::string_view name, const View& gradient) {
    return check.output(name, gradient, argument.shape, argument.dtype);
  };
  AttentionBackward job{call.as_output(upstream)};
  if (gradients.value) job.grad_value = as_value(like(value, "grad_value", *gradients.value));
  if (gradients.locations)
    job.grad_locations = call.as_samples(like(locations, "grad_locations", *gradients.locations));
  if (gradients.weights)
    job.grad_weights = call.as_samples(like(weights, "grad_weights", *gradients.weights));
  if (call.value.elements == 0) job.grad_value.reset();
  if (call.weights.elements == 0) job.grad_locations = job.grad_weights = std::nullopt;
  if (!job.grad_value && !job.needs_dots()) return;
  if (composes) return compose_attention_backward(call.attention, job, context);
  const auto work = [&](Backend& backend) { backend.attend_backward(call.attention, job); };
  call.route.run(std::cref(work));
}

}  // namespace

Dims deformable_attention_output_shape(const ConstView& value, const Pyramid& pyramid,
                                       const ConstView& locations, const ConstView& weights) {
  const Checker check("deformable_attention");
  check_levels(check, value.shape, pyramid, locations.shape, weights.shape);
  return attended_shape(check, value.shape, locations.shape);
}

void deformable_attention(const ConstView& value, const Pyramid& pyramid,
                          const ConstView& locations, const ConstView& weights, const View& output,
                          const Context& context) {
  forward(value, pyramid, locations, weights, output, context, nullptr);
}

void deformable_attention_backward(const ConstView& grad_output, const ConstView& value,
                                   const Pyramid& pyramid, const ConstView& locations,
                                   const ConstView& weights, const AttentionGradients& gradients,
                                   const Context& context) {
  backward(grad_output, value, pyramid, locations, weights, gradients, context, nullptr);
}

std::size_t deformable_attention_scratch_bytes(const ConstView& value, const Pyramid& pyramid,
                                               const ConstView& locations, const ConstView& weights,
                                               const View& output, const Context& context) {
  std::size_t bytes = 0;
  forward(value, pyramid, locations, weights, output, context, &bytes);
  return bytes;
}

std::size_t deformable_attention_backward_scratch_bytes(
    const ConstView& grad_output, const ConstView& value, const Pyramid& pyramid,
    const ConstView& locations, const ConstView& weights, const AttentionGradients& gradients,
    const Context& context) {
  std::size_t bytes = 0;
  backward(grad_output, value, pyramid, locations, weights, gradients, context, &bytes);
  return bytes;
}

}  // namespace gridwarp
