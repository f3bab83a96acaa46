#include "reference/pixels.h"

#include <algorithm>
#include <cmath>

namespace gridwarp::reference {
namespace {

// A map's arrays, and each point's coordinates in the map's own order.
struct Mapping {
  Mapping(const Map& map, const Dims& shape)
      : rank(static_cast<int>(shape[shape.size() - 1])),
        size(std::span(shape).subspan(1, shape.size() - 2)),
        points(element_count(size)),
        is_xy(map.indexing == Indexing::xy),
        is_warp(!map.points) {
    if (const auto& array = map.points ? map.points : map.displacement)
      coordinates = Tensor(*array);
    if (!map.matrix) return;
    matrix = Tensor(*map.matrix);
    rows = static_cast<int>(matrix.shape[matrix.shape.size() - 2]);
  }

  [[nodiscard]] std::int64_t coordinate_at(std::int64_t item, std::int64_t point, int which) const {
    return (item % coordinates.shape[0] * points + point) * rank + which;
  }

  [[nodiscard]] std::int64_t entry_at(std::int64_t item, int row, int column) const {
    return ((item * rows + row) * (rank + 1) + column) % std::ssize(matrix.values);
  }

  // Before the matrix, and with a last coordinate of 1.
  [[nodiscard]] std::vector<double> origin(std::int64_t item, std::int64_t point) const {
    std::vector<double> result(rank + 1, 1);
    std::int64_t rest = point;
    for (int from_x = 0; from_x < rank; ++from_x) {
      const int which = is_xy ? from_x : rank - 1 - from_x;
      result[which] =
          coordinates.values.empty() ? 0 : coordinates.values[coordinate_at(item, point, which)];
      if (!is_warp) continue;
      result[which] += static_cast<double>(rest % size[rank - 1 - from_x]);
      rest /= size[rank - 1 - from_x];
    }
    return result;
  }

  // After it, but not yet divided by the last coordinate.
  [[nodiscard]] std::vector<double> image(std::int64_t item, std::int64_t point) const {
    const std::vector<double> start = origin(item, point);
    std::vector<double> result = start;
    for (int row = 0; row < rows; ++row) {
      result[row] = 0;
      for (int column = 0; column <= rank; ++column)
        result[row] += matrix.values[entry_at(item, row, column)] * start[column];
    }
    return result;
  }

  int rank;
  Dims size;
  std::int64_t points;
  bool is_xy;
  bool is_warp;
  Tensor coordinates;
  Tensor matrix;
  int rows = 0;
};

void put_x_first(Tensor& tensor, const Mapping& mapping) {
  for (auto point = tensor.values.begin(); !mapping.is_xy && point != tensor.values.end();
       point += mapping.rank) {
    std::reverse(point, point + mapping.rank);
  }
}

}  // namespace

GridSampleResults resample(const ConstView& input, const Map& map, const ConstView& grad_output,
                           const PixelOptions& options) {
  const auto& array = map.points ? map.points : map.displacement;
  Dims shape{array ? array->shape[0] : 1};
  if (map.matrix && map.matrix->shape.size() == 3 && shape[0] == 1) shape[0] = map.matrix->shape[0];
  for (const std::int64_t size : std::span(grad_output.shape).subspan(2)) shape.push_back(size);
  shape.push_back(input.shape.size() - 2);

  const Mapping mapping(map, shape);
  Tensor positions(shape);
  auto position = positions.values.begin();
  for (std::int64_t index = 0; index < shape[0] * mapping.points; ++index) {
    const std::vector<double> image = mapping.image(index / mapping.points, index % mapping.points);
    position = std::transform(image.begin(), image.end() - 1, position,
                              [&](double part) { return part / image.back(); });
  }
  put_x_first(positions, mapping);
  std::vector<Tensor> directions(map.directions.begin(), map.directions.end());
  for (Tensor& direction : directions) put_x_first(direction, mapping);

  const GridSampleOptions plain{options.mode.value_or(Mode::linear), options.padding, false,
                                options.fill, options.channel_fill};
  GridSampleResults results =
      sample_in(Units::pixels, Tensor(input), positions, Tensor(grad_output), plain, directions,
                {options.cutoff, options.prefilter});
  for (const auto part : {&Sums::value, &Sums::magnitude, &Sums::terms})
    put_x_first(results.grad_grid.*part, mapping);
  return results;
}

MatrixResults matrix_backward(const ConstView& grad_positions, const Map& map) {
  const Tensor upstream(grad_positions);
  const Mapping mapping(map, upstream.shape);
  const int rank = mapping.rank;
  MatrixResults results{Sums(mapping.coordinates.shape), Sums(mapping.matrix.shape)};
  for (std::int64_t index = 0; index < upstream.shape[0] * mapping.points; ++index) {
    const std::int64_t item = index / mapping.points;
    const std::vector<double> origin = mapping.origin(item, index % mapping.points);
    const std::vector<double> image = mapping.image(item, index % mapping.points);
    // Position `which` is image[which] / image[rank], and so depends on two rows.
    const auto add_row = [&](int row, double factor) {
      for (int column = 0; column <= rank; ++column) {
        const double to_entry = factor * origin[column];
        const double to_point = factor * mapping.matrix.values[mapping.entry_at(item, row, column)];
        results.grad_matrix.add(mapping.entry_at(item, row, column), to_entry, std::abs(to_entry));
        if (column == rank || !map.displacement) continue;
        results.grad_displacement.add(mapping.coordinate_at(item, index % mapping.points, column),
                                      to_point, std::abs(to_point));
      }
    };
    for (int which = 0; which < rank; ++which) {
      const double factor = upstream.values[index * rank + which];
      if (factor == 0) continue;
      add_row(which, factor / image[rank]);
      if (mapping.rows > rank) add_row(rank, -factor * image[which] / (image[rank] * image[rank]));
    }
  }
  return results;
}

}  // namespace gridwarp::reference
