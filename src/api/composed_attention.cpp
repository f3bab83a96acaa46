#include "api/composed_attention.h"

#include <vector>

#include "core/element.h"
#include "gridwarp/grid_sample.h"

namespace gridwarp {
namespace {

float load(const HeadArray& array, std::int64_t offset) {
  float value = 0;
  visit_floating(array.dtype, [&]<class T>(T) {
    value = widen<float>(reinterpret_cast<const T*>(array.data)[offset]);
  });
  return value;
}

void store(const HeadArray& array, std::int64_t offset, double value) {
  visit_floating(array.dtype,
                 [&]<class T>(T) { reinterpret_cast<T*>(array.data)[offset] = narrow<T>(value); });
}

// Calls visit(index, offset) for `count` rows from `first` on, in the order (N, M, rows, D).
template <class Visit>
void for_each_feature(const Attention& attention, const FeatureArray& array, std::int64_t first,
                      std::int64_t count, const Visit& visit) {
  std::int64_t index = 0;
  for (std::int64_t map = 0; map < attention.batch * attention.heads; ++map) {
    for (std::int64_t row = first; row < first + count; ++row) {
      const std::int64_t start = array.offset_of(map / attention.heads, row, map % attention.heads);
      for (std::int64_t channel = 0; channel < attention.channels; ++channel)
        visit(index++, start + channel * array.channel_stride);
    }
  }
}

// One level as a call of grid_sample, on float32 copies. Its batch is (N, M), its points are
// (Q, P), and its channels lie last.
class LevelCall {
 public:
  LevelCall(const Attention& attention, std::size_t index)
      : attention_(attention),
        index_(static_cast<std::int64_t>(index)),
        level_(attention.levels[index]),
        maps_(attention.batch * attention.heads) {
    pixels.resize(maps_ * level_.pixels() * attention.channels);
    for_each_feature(
        attention, attention.value, level_.first_pixel, level_.pixels(),
        [&](std::int64_t at, std::int64_t offset) { pixels[at] = load(attention.value, offset); });
    weights.resize(maps_ * attention.queries * level_.samples);
    for_each_sample(attention.weights, 1, [&](std::int64_t at, std::int64_t offset) {
      weights[at] = load(attention.weights, offset);
    });
    coordinates.resize(weights.size() * attention.rank);
    for_each_sample(attention.locations, attention.rank, [&](std::int64_t at, std::int64_t offset) {
      coordinates[at] = 2 * load(attention.locations, offset) - 1;
    });
    samples.resize(weights.size() * attention.channels);
  }

  // Calls visit(index, offset), in the order (N, M, Q, P, axes).
  template <class Visit>
  void for_each_sample(const SampleArray& array, int axes, const Visit& visit) const {
    std::int64_t index = 0;
    for (std::int64_t row = 0; row < maps_ * attention_.queries; ++row) {
      const std::int64_t map = row / attention_.queries;
      const std::int64_t start =
          array.offset_of(map / attention_.heads, row % attention_.queries, map % attention_.heads);
      for (std::int64_t point = 0; point < level_.samples; ++point) {
        const std::int64_t offset = start + array.step_to(index_, level_.first_sample + point);
        for (int axis = 0; axis < axes; ++axis) visit(index++, offset + axis * array.axis_stride);
      }
    }
  }

  // Calls visit(index in `samples`, index in `weights`, index in an array of (N, M, Q, D)).
  template <class Visit>
  void for_each_term(const Visit& visit) const {
    const std::int64_t channels = attention_.channels;
    for (std::int64_t point = 0; point < std::ssize(weights); ++point) {
      for (std::int64_t channel = 0; channel < channels; ++channel)
        visit(point * channels + channel, point, point / level_.samples * channels + channel);
    }
  }

  [[nodiscard]] View as_image(std::vector<float>& values) const {
    Dims size;
    for (int axis = attention_.rank - 1; axis >= 0; --axis) size.push_back(level_.extent[axis]);
    return channels_last(values, size);
  }

  [[nodiscard]] View as_output(std::vector<float>& values) const {
    return channels_last(values, point_shape());
  }

  [[nodiscard]] View as_grid(std::vector<float>& values) const {
    View view{values.data(), DType::float32, {maps_}};
    for (const std::int64_t size : point_shape()) view.shape.push_back(size);
    view.shape.push_back(attention_.rank);
    return view;
  }

  void sample(const Context& context) {
    grid_sample(as_image(pixels), as_grid(coordinates), as_output(samples), {}, context);
  }

  std::vector<float> pixels;
  std::vector<float> weights;
  std::vector<float> coordinates;
  std::vector<float> samples;

 private:
  [[nodiscard]] Dims point_shape() const {
    return attention_.rank == 2 ? Dims{attention_.queries, level_.samples}
                                : Dims{1, attention_.queries, level_.samples};
  }

  [[nodiscard]] View channels_last(std::vector<float>& values, const Dims& size) const {
    View view{values.data(), DType::float32, {maps_, attention_.channels}};
    for (const std::int64_t extent : size) view.shape.push_back(extent);
    view.strides = view.shape;
    view.strides[1] = 1;
    view.strides[0] = attention_.channels;
    for (int axis = view.shape.size() - 1; axis >= 2; --axis) {
      view.strides[axis] = view.strides[0];
      view.strides[0] *= view.shape[axis];
    }
    return view;
  }

  const Attention& attention_;
  std::int64_t index_;
  const Level& level_;
  std::int64_t maps_;
};

void require_float32(const Attention& attention) {
  if (attention.float64) {
    throw TypeError(
        "deformable_attention: Vulkan and Metal do not have float64, nor levels so large as to "
        "need it");
  }
}

std::size_t output_size(const Attention& attention) {
  return attention.batch * attention.heads * attention.queries * attention.channels;
}

}  // namespace

void compose_attention(const Attention& attention, const FeatureArray& output,
                       const Context& context) {
  require_float32(attention);
  std::vector<double> sums(output_size(attention));
  for (std::size_t index = 0; index < attention.levels.size(); ++index) {
    LevelCall call(attention, index);
    call.sample(context);
    call.for_each_term([&](std::int64_t term, std::int64_t point, std::int64_t sum) {
      sums[sum] += double{call.weights[point]} * call.samples[term];
    });
  }
  for_each_feature(attention, output, 0, attention.queries,
                   [&](std::int64_t at, std::int64_t offset) { store(output, offset, sums[at]); });
}

void compose_attention_backward(const Attention& attention, const AttentionBackward& job,
                                const Context& context) {
  require_float32(attention);
  std::vector<float> upstream(output_size(attention));
  for_each_feature(
      attention, job.upstream, 0, attention.queries,
      [&](std::int64_t at, std::int64_t offset) { upstream[at] = load(job.upstream, offset); });
  for (std::size_t index = 0; index < attention.levels.size(); ++index) {
    LevelCall call(attention, index);
    if (const auto& gradient = job.grad_weights) {
      call.sample(context);
      std::vector<double> dots(call.weights.size());
      call.for_each_term([&](std::int64_t term, std::int64_t point, std::int64_t sum) {
        dots[point] += double{upstream[sum]} * call.samples[term];
      });
      call.for_each_sample(*gradient, 1, [&](std::int64_t at, std::int64_t offset) {
        store(*gradient, offset, dots[at]);
      });
    }
    call.for_each_term([&](std::int64_t term, std::int64_t point, std::int64_t sum) {
      call.samples[term] = call.weights[point] * upstream[sum];
    });
    std::vector<float> to_pixels(job.grad_value ? call.pixels.size() : 0);
    std::vector<float> to_coordinates(job.grad_locations ? call.coordinates.size() : 0);
    GridSampleGradients gradients;
    if (job.grad_value) gradients.input = call.as_image(to_pixels);
    if (job.grad_locations) gradients.grid = call.as_grid(to_coordinates);
    grid_sample_backward(call.as_output(call.samples), call.as_image(call.pixels),
                         call.as_grid(call.coordinates), gradients, {}, context);
    if (const auto& gradient = job.grad_value) {
      const Level& level = attention.levels[index];
      for_each_feature(
          attention, *gradient, level.first_pixel, level.pixels(),
          [&](std::int64_t at, std::int64_t offset) { store(*gradient, offset, to_pixels[at]); });
    }
    if (const auto& gradient = job.grad_locations) {
      call.for_each_sample(*gradient, attention.rank, [&](std::int64_t at, std::int64_t offset) {
        store(*gradient, offset, 2.0 * to_coordinates[at]);
      });
    }
  }
}

}  // namespace gridwarp
