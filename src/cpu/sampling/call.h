#pragma once

#include <array>
#include <optional>
#include <span>

#include "core/sampling.h"

namespace gridwarp::cpu {

// The arrays of one call, forward or backward. It is a value, so that a part of the batch, or the
// same points in another order, is a call too.
struct Call {
  [[nodiscard]] bool is_forward() const { return !grad_input && !grad_coordinates; }
  [[nodiscard]] bool reads_input() const { return !grad_input || grad_coordinates; }
  // Whether one image serves several items, or one set of coordinates takes the slopes of several.
  [[nodiscard]] bool shares_image() const { return input.array.batch < sampling.batch; }
  [[nodiscard]] bool sums_slopes() const {
    return grad_coordinates && grad_coordinates->batch < sampling.batch;
  }

  [[nodiscard]] std::span<const PointArray> directions() const {
    return std::span(direction_arrays).first(sampling.directions.size());
  }

  // Calls visit(array, its channels, whether it is written) for each array that has the points.
  template <class Visit>
  void for_each_point_array(const Visit& visit) {
    if (sampling.source != Origin::index) visit(sampling.coordinates, sampling.rank, false);
    for (PointArray& direction : std::span(direction_arrays).first(sampling.directions.size()))
      visit(direction, sampling.rank, false);
    visit(values, sampling.channels, is_forward());
    if (grad_coordinates) visit(*grad_coordinates, sampling.rank, true);
  }

  [[nodiscard]] Call items(std::int64_t first, std::int64_t count) const {
    Call part = *this;
    const auto cut = [&](PointArray& array, auto... /*rest*/) {
      array.data = array.at(first, 0);
      array.batch = std::min(array.batch, count);
    };
    part.sampling.batch = count;
    part.for_each_point_array(cut);
    cut(part.input.array);
    if (part.grad_input) cut(part.grad_input->array);
    if (auto& matrix = part.sampling.matrix)
      matrix->data += first * matrix->batch_stride * size_of(matrix->dtype);
    return part;
  }

  // Lets an index beyond an item's last point go on into the following items.
  void join_items() {
    for_each_point_array([&](PointArray& array, auto... /*rest*/) {
      array.points = array.points.within(sampling.batch, array.batch_stride);
    });
  }

  Sampling sampling;
  std::array<PointArray, kMaxDirections> direction_arrays;  // in place of those of `sampling`
  Image input;
  PointArray values;  // the output, or the upstream gradient
  std::optional<Image> grad_input{};
  std::optional<PointArray> grad_coordinates{};
};

}  // namespace gridwarp::cpu
