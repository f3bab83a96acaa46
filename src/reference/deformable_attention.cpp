#include "reference/deformable_attention.h"

#include <algorithm>
#include <array>

#include "reference/axis.h"

namespace gridwarp::reference {
namespace {

// The size of a weight, for its rounding error. That does not shrink with it, as in 1 - fraction.
double size_of_weight(double weight, int order) { return std::abs(weight) + 0.25 * (1 + order); }

class Evaluation {
 public:
  Evaluation(const ConstView& value, const ConstView& locations, const ConstView& weights,
             const ConstView& upstream, bool float64)
      : results{Sums(upstream.shape), Sums(value.shape), Sums(locations.shape),
                Sums(weights.shape)},
        value_(value),
        locations_(locations),
        weights_(weights),
        upstream_(upstream),
        float64_(float64) {}

  // `row` counts through (N, Q, M), and `sample` through all the weights.
  void add_sample(std::int64_t row, std::int64_t sample, const Dims& shape,
                  std::int64_t first_pixel) {
    const int rank = shape.size();
    std::vector<AxisSample> axes;
    bool is_covered = true;
    for (int axis = 0; axis < rank; ++axis) {
      const double location = locations_.values[sample * rank + axis];
      const double coordinate = float64_ ? 2 * location - 1 : 2 * static_cast<float>(location) - 1;
      axes.emplace_back(coordinate, shape[rank - 1 - axis], GridSampleOptions{},
                        float64_ ? Units::grid_float64 : Units::grid_float32);
      is_covered = is_covered && std::ranges::count(axes.back().pixels, kOutside) < 2;
    }
    for (int corner = 0; corner < 1 << rank; ++corner) {
      std::int64_t pixel = 0;
      bool is_inside = true;
      for (int axis = rank - 1; axis >= 0; --axis) {
        const std::int64_t tap = axes[axis].pixels[(corner >> axis) & 1];
        is_inside = is_inside && tap != kOutside;
        pixel = pixel * shape[rank - 1 - axis] + tap;
      }
      add_corner(row, sample, axes, corner, is_inside ? first_pixel + pixel : kOutside, is_covered);
    }
  }

  AttentionResults results;

 private:
  // The corner's weight and its size, differentiated by the location on the axis `by`, if any.
  static std::array<double, 2> weight_of(const std::vector<AxisSample>& axes, int corner, int by) {
    std::array<double, 2> product{1, 1};
    for (int axis = 0; axis < std::ssize(axes); ++axis) {
      const int order = axis == by ? 1 : 0;
      const double weight = axes[axis].weight((corner >> axis) & 1, order);
      const double gain = axis == by ? 2 * axes[axis].gain : 1;
      product = {product[0] * weight * gain, product[1] * size_of_weight(weight, order) * gain};
    }
    return product;
  }

  void add_corner(std::int64_t row, std::int64_t sample, const std::vector<AxisSample>& axes,
                  int corner, std::int64_t pixel, bool is_covered) {
    const std::int64_t heads = value_.shape[2];
    const std::int64_t channels = value_.shape[3];
    const std::int64_t item = row / heads / upstream_.shape[1];
    const std::int64_t start = ((item * value_.shape[1] + pixel) * heads + row % heads) * channels;
    const double attention = weights_.values[sample];
    const auto add = [&](Sums& sums, std::int64_t index, int by, double factor) {
      const auto [weight, size] = weight_of(axes, corner, by);
      sums.add(index, weight * factor, size * std::abs(factor));
    };
    const auto rank = static_cast<int>(axes.size());
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const double feature = pixel == kOutside ? 0 : value_.values[start + channel];
      const double upstream = upstream_.values[row * channels + channel];
      add(results.output, row * channels + channel, -1, attention * feature);
      add(results.grad_weights, sample, -1, upstream * feature);
      if (pixel != kOutside) add(results.grad_value, start + channel, -1, attention * upstream);
      for (int axis = 0; axis < rank && is_covered; ++axis)
        add(results.grad_locations, sample * rank + axis, axis, attention * upstream * feature);
    }
  }

  Tensor value_;
  Tensor locations_;
  Tensor weights_;
  Tensor upstream_;
  bool float64_;
};

}  // namespace

AttentionResults deformable_attention(const ConstView& value, const Pyramid& pyramid,
                                      const ConstView& locations, const ConstView& weights,
                                      const ConstView& grad_output) {
  const auto is_long = [](const Dims& shape) { return std::ranges::max(shape) > 1 << 20; };
  const bool float64 = value.dtype == DType::float64 || locations.dtype == DType::float64 ||
                       weights.dtype == DType::float64 ||
                       std::ranges::any_of(pyramid.shapes, is_long);
  Evaluation evaluation(value, locations, weights, grad_output, float64);
  std::int64_t sample = 0;
  for (std::int64_t row = 0; row < weights.shape[0] * weights.shape[1] * weights.shape[2]; ++row) {
    std::int64_t first_pixel = 0;
    for (std::size_t level = 0; level < pyramid.shapes.size(); ++level) {
      const std::int64_t points =
          pyramid.points_per_level.empty() ? weights.shape[4] : pyramid.points_per_level[level];
      for (std::int64_t point = 0; point < points; ++point)
        evaluation.add_sample(row, sample++, pyramid.shapes[level], first_pixel);
      first_pixel += element_count(pyramid.shapes[level]);
    }
  }
  return std::move(evaluation.results);
}

}  // namespace gridwarp::reference
