// Checks what the pixel functions share, and turns it into a Sampling.
#pragma once

#include <algorithm>

#include "api/sampling.h"
#include "api/steps.h"
#include "core/element.h"
#include "gridwarp/pixels.h"

namespace gridwarp {

inline Dims joined(Dims front, std::span<const std::int64_t> middle, const Dims& back = {}) {
  for (const std::int64_t size : middle) front.push_back(size);
  for (const std::int64_t size : back) front.push_back(size);
  return front;
}

inline std::span<const std::int64_t> spatial_axes(const Dims& shape) {
  return std::span(shape).subspan(2);
}

inline void broadcast(const Checker& check, std::int64_t& batch, std::string_view name,
                      std::int64_t own) {
  if (batch != 1 && own != 1 && own != batch)
    check.fail(name, " has a batch of ", own, " but the others have ", batch);
  if (batch == 1) batch = own;
}

// Returns the shape of the positions, (N, *P, D). `size` is P if it is given, and `fallback` is for
// a map with no array that has P.
inline Dims positions_shape(const Checker& check, const Map& map, int rank,
                            const std::optional<Dims>& size, const Dims& fallback) {
  if (map.indexing != Indexing::xy && map.indexing != Indexing::ij)
    check.fail("indexing is not set, expected xy or ij");
  if (map.points ? map.displacement || map.matrix : !map.displacement && !map.matrix) {
    check.fail(map.points ? "points cannot go with a displacement or a matrix"
                          : "it needs a displacement, a matrix or both");
  }
  std::int64_t batch = 1;
  Dims points = size.value_or(fallback);
  if (const auto& array = map.points ? map.points : map.displacement) {
    const char* const name = map.points ? "points" : "displacement";
    const Dims& shape = array->shape;
    if (shape.size() < 2 || shape[shape.size() - 1] != rank ||
        (!map.points && shape.size() != rank + 2)) {
      check.fail(name, " has shape ", shape, ", expected a batch, ",
                 map.points ? "any" : std::to_string(rank), " axes, and a last axis of ", rank);
    }
    batch = shape[0];
    points = Dims(std::span(shape).subspan(1, shape.size() - 2));
    if (size && *size != points)
      check.fail(name, " has the size ", points, ", but the output is to have ", *size);
  }
  if (!map.points && points.size() != rank)
    check.fail("the output is to have the size ", points, ", expected ", rank, " axes");
  if (map.matrix) {
    const Dims& shape = map.matrix->shape;
    const int last = shape.size() - 1;
    if (last < 1 || last > 2 || shape[last] != rank + 1 || shape[last - 1] < rank ||
        shape[last - 1] > rank + 1) {
      check.fail("matrix has shape ", shape, ", expected ", rank, " or ", rank + 1, " rows of ",
                 rank + 1, " for ", rank, " spatial axes");
    }
    broadcast(check, batch, "matrix", last == 2 ? shape[0] : 1);
  }
  const Dims shape = joined({batch}, points, {rank});
  check.element_count("the output", shape);
  return shape;
}

inline Dims output_shape(const Checker& check, const Dims& input, const Dims& positions) {
  std::int64_t batch = positions[0];
  broadcast(check, batch, "input", input[0]);
  const Dims shape =
      joined({batch, input[1]}, std::span(positions).subspan(1, positions.size() - 2));
  check.element_count("the output", shape);
  return shape;
}

// Describes arrays with their axes numbered from x, which is the last spatial axis. But a warp of a
// Fortran-ordered array goes through it in the order of its memory, and so has x first.
class Orientation {
 public:
  Orientation(const Checker& check, Indexing indexing, bool is_transposed, bool has_three_strides)
      : check_(check),
        is_transposed_(is_transposed),
        is_reversed_((indexing == Indexing::ij) != is_transposed),
        has_three_strides_(has_three_strides) {}

  // Of an array whose spatial axes start at `first`.
  [[nodiscard]] Dims turned(Dims dims, int first = 2) const {
    if (is_transposed_) std::reverse(&dims[first], &dims[dims.size() + first - 3] + 1);
    return dims;
  }

  [[nodiscard]] Argument turned(Argument array, int first = 2) const {
    array.shape = turned(array.shape, first);
    array.strides = turned(array.strides, first);
    const int end = array.shape.size() + first - 2;
    FlatAxes outer;
    for (int axis = first; axis < end - 2; ++axis)
      outer.append(array.shape[axis], array.strides[axis]);
    if (has_three_strides_ && !outer.is_uniform()) {
      check_.fail(
          array.name,
          " has more than three axes of points, and on a GPU the outer ones must be evenly spaced");
    }
    return array;
  }

  [[nodiscard]] PointArray coordinates(const Argument& array) const {
    PointArray result = as_coordinates(turned(array, 1));
    if (is_reversed_ && array.elements > 0) {
      result.data = result.at(0, array.shape[array.shape.size() - 1] - 1);
      result.channel_stride = -result.channel_stride;
    }
    return result;
  }

  [[nodiscard]] MatrixArray matrix(const Argument& array) const {
    const int last = array.shape.size() - 1;
    return {array.placed,
            array.dtype,
            last == 2 ? array.shape[0] : 1,
            last == 2 ? array.strides[0] : 0,
            array.strides[last - 1],
            array.strides[last],
            array.shape[last - 1] == array.shape[last],
            is_reversed_};
  }

 private:
  const Checker& check_;
  bool is_transposed_;
  bool is_reversed_;
  bool has_three_strides_;
};

// The arguments that all of the functions share.
class PixelCall {
 public:
  PixelCall(std::string_view name, Device home, const Map& map, bool is_transposed,
            const Context& context, std::size_t* measured)
      : route(context, home, measured),
        check(name, &route),
        orientation(check, map.indexing, is_transposed, !route.runs_on_cpu()),
        map_(map) {}

  // Requires `positions`.
  void read_map() {
    sampling.source = map_.points         ? Origin::points
                      : map_.displacement ? Origin::displacement
                                          : Origin::index;
    sampling.scale = {1, 1, 1};
    if (const auto& view = map_.points ? map_.points : map_.displacement) {
      const Argument array = check.input(map_.points ? "points" : "displacement", *view);
      if (!map_.points || array.dtype == DType::boolean) check.require_floating(array);
      sampling.coordinates = orientation.coordinates(array);
      sampling.float64 = array.dtype == DType::float64 || is_wide_integer(array.dtype);
    }
    sampling.coordinates.batch = positions[0];
    if (!map_.matrix) return;
    const Argument matrix = check.input("matrix", *map_.matrix);
    check.require_floating(matrix);
    sampling.matrix = orientation.matrix(matrix);
  }

  // `values` is shaped like the output. Returns the shape that it must have.
  Dims read(const Argument& image, const Dims& values, const PixelOptions& options) {
    const int rank = check_image_shape(check, image.name, image.shape);
    const Dims own(spatial_axes(image.shape));
    positions = positions_shape(check, map_, rank, {},
                                values.size() == rank + 2 ? Dims(spatial_axes(values)) : own);
    const Dims shape = output_shape(check, image.shape, positions);
    read_map();
    read_options(image, options);
    set_shapes(orientation.turned(image.shape), orientation.turned(shape), sampling);
    if (prefilters) check.element_count("the spline", coefficients_shape(sampling, image.shape[0]));
    Argument result = image;
    result.dtype = result_type;
    for (const Argument& direction : check_directions(check, result, map_.directions, positions)) {
      directions_.push_back(orientation.coordinates(direction));
    }
    sampling.directions = directions_;
    return shape;
  }

  void require_gradients(const Argument& values) {
    if (sampling.mode == Mode::label) check.fail("mode 'label' has no gradient and no transpose");
    if (values.dtype == DType::boolean)
      check.fail<TypeError>(values.name, " has type bool, but a gradient or a splat needs numbers");
    sampling.float64 = sampling.float64 || is_wide_integer(values.dtype);
  }

  [[nodiscard]] Steps steps(Backend& backend) const { return {backend, sampling, prefilters}; }

  Route route;
  Checker check;
  Orientation orientation;
  Dims positions;
  Sampling sampling;
  DType result_type = DType::float32;
  bool prefilters = false;

 private:
  void read_options(const Argument& image, const PixelOptions& options) {
    if (!options.mode && !is_floating(image.dtype)) {
      check.fail<TypeError>(
          image.name, " has type ", image.dtype,
          ", so mode must be given: linear or cubic for a picture, label or nearest for labels");
    }
    if (options.cutoff > Cutoff::edge)
      check.fail("unknown cutoff ", static_cast<int>(options.cutoff));
    const Mode mode = options.mode.value_or(Mode::linear);
    result_type = options.dtype.value_or(image.dtype);
    const bool moves_bits =
        (mode == Mode::nearest || mode == Mode::label) && result_type == image.dtype;
    if (!moves_bits && result_type >= DType::boolean) {
      check.fail<TypeError>("the result would have type ", result_type,
                            ", which cannot be interpolated; give another as dtype");
    }
    sampling.cutoff = options.cutoff;
    set_options(check, image, result_type,
                {mode, options.padding, false, options.fill, options.channel_fill}, sampling);
    // Within a cutoff, the nearest pixel is inside. So one way to give the fill value serves.
    if (mode == Mode::nearest && options.cutoff != Cutoff::none) sampling.padding = Padding::zeros;
    for (const DType dtype : {image.dtype, result_type}) {
      sampling.float64 =
          sampling.float64 || dtype == DType::float64 || (!moves_bits && is_wide_integer(dtype));
    }
    prefilters = is_spline(mode) && options.prefilter;
  }

  const Map& map_;
  std::vector<PointArray> directions_;
};

}  // namespace gridwarp
