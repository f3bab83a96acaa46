#include "reference/grid_sample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "reference/axis.h"

namespace gridwarp::reference {
namespace {

using Direction = std::array<double, 3>;

// One point of the grid.
struct Point {
  std::vector<AxisSample> axes;  // x first
  std::vector<Direction> directions;

  // The weight of the corner with those taps, differentiated along the directions from `next` on.
  [[nodiscard]] Weight weight(const std::array<std::size_t, 3>& taps, std::array<int, 3> orders,
                              std::size_t next = 0) const {
    if (next == directions.size()) {
      Weight product{1, 1};
      for (std::size_t axis = 0; axis < axes.size(); ++axis) {
        const double gain = orders[axis] == 0 ? 1 : std::pow(axes[axis].gain, orders[axis]);
        product.value *= axes[axis].weight(taps[axis], orders[axis]) * gain;
        product.size *= axes[axis].size_of_weight(taps[axis], orders[axis]) * std::abs(gain);
      }
      return product;
    }
    Weight sum;
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      ++orders[axis];
      const Weight term = weight(taps, orders, next + 1);
      --orders[axis];
      sum.value += directions[next][axis] * term.value;
      sum.size += std::abs(directions[next][axis]) * term.size;
    }
    return sum;
  }

  [[nodiscard]] bool is_cut_off() const {
    return std::ranges::any_of(axes, &AxisSample::is_cut_off);
  }

  [[nodiscard]] bool is_wholly_outside() const {
    return std::ranges::any_of(axes, [](const AxisSample& axis) {
      return std::ranges::count(axis.pixels, kOutside) == std::ssize(axis.pixels);
    });
  }
};

struct Corner {
  std::int64_t pixel;  // or kOutside
  Weight weight;
  std::array<Weight, 3> slope;
};

std::vector<Corner> corners_of(const Point& point, const Dims& input_shape) {
  const std::size_t rank = point.axes.size();
  std::array<std::size_t, 3> width{1, 1, 1};
  for (std::size_t axis = 0; axis < rank; ++axis) width[axis] = point.axes[axis].pixels.size();
  std::vector<Corner> corners(width[0] * width[1] * width[2]);
  for (std::size_t index = 0; index < corners.size(); ++index) {
    const std::array taps{index % width[0], index / width[0] % width[1],
                          index / width[0] / width[1]};
    Corner& corner = corners[index];
    corner.weight = point.weight(taps, {});
    std::int64_t stride = 1;
    bool outside = false;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      std::array<int, 3> orders{};
      orders[axis] = 1;
      corner.slope[axis] = point.weight(taps, orders);
      outside = outside || point.axes[axis].pixels[taps[axis]] == kOutside;
      corner.pixel += point.axes[axis].pixels[taps[axis]] * stride;
      stride *= input_shape[input_shape.size() - 1 - static_cast<int>(axis)];
    }
    if (outside) corner.pixel = kOutside;
  }
  return corners;
}

double fill_of(const GridSampleOptions& options, std::int64_t channel) {
  return options.channel_fill.empty() ? options.fill : options.channel_fill[channel];
}

double heaviest_label(const std::vector<Corner>& corners, const double* plane, double fill) {
  std::map<double, double> totals;  // in increasing order, and the first of equals wins
  for (const Corner& corner : corners)
    totals[corner.pixel == kOutside ? fill : plane[corner.pixel]] += corner.weight.value;
  return std::ranges::max_element(totals, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

// Where one channel of one point is found, as indices into the arrays.
struct Offsets {
  std::int64_t plane;
  std::int64_t output;
  std::int64_t coordinates;
};

void add_terms(const Point& point, const std::vector<Corner>& corners, const Tensor& input,
               double fill, double upstream, const Offsets& offsets, GridSampleResults& results) {
  if (point.is_wholly_outside()) {
    if (point.directions.empty()) results.output.add(offsets.output, fill, std::abs(fill));
    return;
  }
  for (const auto& [pixel, weight, slope] : corners) {
    const double value = pixel == kOutside ? fill : input.values[offsets.plane + pixel];
    results.output.add(offsets.output, weight.value * value, weight.size * std::abs(value));
    if (pixel != kOutside) {
      results.grad_input.add(offsets.plane + pixel, weight.value * upstream,
                             weight.size * std::abs(upstream));
    }
    for (int axis = 0; axis < std::ssize(point.axes); ++axis) {
      if (point.axes[axis].mode == Mode::nearest || point.axes[axis].gain == 0) continue;
      results.grad_grid.add(offsets.coordinates + axis, slope[axis].value * value * upstream,
                            slope[axis].size * std::abs(value * upstream));
    }
  }
}

}  // namespace

GridSampleResults grid_sample(const ConstView& input, const ConstView& grid,
                              const ConstView& grad_output, const GridSampleOptions& options,
                              std::span<const ConstView> directions) {
  const bool float64 = input.dtype == DType::float64 || grid.dtype == DType::float64;
  return sample_in(float64 ? Units::grid_float64 : Units::grid_float32, Tensor(input), Tensor(grid),
                   Tensor(grad_output), options, {directions.begin(), directions.end()});
}

GridSampleResults sample_in(Units units, const Tensor& input, const Tensor& grid,
                            const Tensor& upstream, const GridSampleOptions& options,
                            const std::vector<Tensor>& directions, const PixelRules& rules) {
  const int rank = input.shape.size() - 2;
  const std::int64_t channels = input.shape[1];
  const std::int64_t pixels = element_count(Dims(std::span(input.shape).subspan(2)));
  const std::int64_t points =
      element_count(Dims(std::span(grid.shape).subspan(1, grid.shape.size() - 2)));

  GridSampleResults results{Sums(upstream.shape), Sums(input.shape), Sums(grid.shape)};
  for (std::int64_t item = 0; item < upstream.shape[0]; ++item) {
    for (std::int64_t index = 0; index < points; ++index) {
      const std::int64_t coordinates = (item % grid.shape[0] * points + index) * rank;
      Point point{{}, std::vector<Direction>(directions.size())};
      for (int axis = 0; axis < rank; ++axis) {
        point.axes.emplace_back(grid.values[coordinates + axis], input.shape[rank + 1 - axis],
                                options, units, rules);
        for (std::size_t which = 0; which < directions.size(); ++which) {
          point.directions[which][axis] = directions[which].values[coordinates + axis];
        }
      }
      const std::vector<Corner> corners = corners_of(point, input.shape);
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        const Offsets offsets{(item % input.shape[0] * channels + channel) * pixels,
                              (item * channels + channel) * points + index, coordinates};
        const double fill = fill_of(options, channel);
        const double outside = options.padding == Padding::zeros ? fill : 0;
        if (point.is_cut_off()) {
          if (directions.empty()) results.output.add(offsets.output, fill, 0);
        } else if (options.mode == Mode::label) {
          results.output.add(offsets.output,
                             heaviest_label(corners, &input.values[offsets.plane], outside), 0);
        } else {
          add_terms(point, corners, input, outside, upstream.values[offsets.output], offsets,
                    results);
        }
      }
    }
  }
  return results;
}

}  // namespace gridwarp::reference
