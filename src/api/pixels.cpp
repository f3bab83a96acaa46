// Checks the arguments of the pixel functions, and turns them into a Sampling for a back end.
#include "gridwarp/pixels.h"

#include <algorithm>
#include <cstdlib>

#include "api/sampling.h"

namespace gridwarp {
namespace {

Dims joined(Dims front, std::span<const std::int64_t> middle, const Dims& back = {}) {
  for (const std::int64_t size : middle) front.push_back(size);
  for (const std::int64_t size : back) front.push_back(size);
  return front;
}

std::span<const std::int64_t> spatial_axes(const Dims& shape) {
  return std::span(shape).subspan(2);
}

void broadcast(const Checker& check, std::int64_t& batch, std::string_view name, std::int64_t own) {
  if (batch != 1 && own != 1 && own != batch)
    check.fail(name, " has a batch of ", own, " but the others have ", batch);
  if (batch == 1) batch = own;
}

// Returns the shape of the positions, (N, *P, D). `size` is P if it is given, and `fallback` is for
// a map with no array that has P.
Dims positions_shape(const Checker& check, const Map& map, int rank,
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

Dims output_shape(const Checker& check, const Dims& input, const Dims& positions) {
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

bool is_fortran_ordered(const ConstView& output, const Map& map) {
  const int last = output.shape.size() - 1;
  return !map.points && last > 2 && output.strides.size() == last + 1 && output.shape[2] > 1 &&
         output.shape[last] > 1 && output.strides[2] > 0 &&
         output.strides[2] < output.strides[last];
}

// The arguments that all of the functions share.
class Call {
 public:
  Call(std::string_view name, Device home, const Map& map, bool is_transposed,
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
      check.require_floating(array);
      sampling.coordinates = orientation.coordinates(array);
      sampling.float64 = array.dtype == DType::float64;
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
    if (!options.mode && !is_floating(image.dtype)) {
      check.fail<TypeError>(
          image.name, " has type ", image.dtype,
          ", so mode must be given: linear or cubic for a picture, label or nearest for labels");
    }
    set_options(check, image,
                {options.mode.value_or(Mode::linear), options.padding, false, options.fill,
                 options.channel_fill},
                sampling);
    set_shapes(orientation.turned(image.shape), orientation.turned(shape), sampling);
    sampling.float64 = sampling.float64 || image.dtype == DType::float64;
    for (const Argument& direction : check_directions(check, image, map_.directions, positions)) {
      directions_.push_back(orientation.coordinates(direction));
    }
    sampling.directions = directions_;
    return shape;
  }

  void require_gradients(const Argument& values) const {
    if (sampling.mode == Mode::label) check.fail("mode 'label' has no gradient and no transpose");
    require_interpolable(check, values, "a gradient or a splat");
  }

  Route route;
  Checker check;
  Orientation orientation;
  Dims positions;
  Sampling sampling;

 private:
  const Map& map_;
  std::vector<PointArray> directions_;
};

const char* name_for(const Map& map) { return map.points ? "sample" : "warp"; }

void forward(const ConstView& input_view, const Map& map, const View& output_view,
             const PixelOptions& options, const Context& context, std::size_t* measured) {
  Call call(name_for(map), input_view.device, map, is_fortran_ordered(output_view, map), context,
            measured);
  const Argument input = call.check.input("input", input_view);
  const Dims shape = call.read(input, output_view.shape, options);
  const Image image = as_image(call.orientation.turned(input));
  const PointArray output = as_values(
      call.orientation.turned(call.check.output("output", output_view, shape, input.dtype)));
  call.route.run([&](Backend& backend) { backend.sample(call.sampling, image, output); });
}

void backward(const ConstView& grad_output, const ConstView& input_view, const Map& map,
              const PixelGradients& gradients, const PixelOptions& options, const Context& context,
              std::size_t* measured) {
  Call call(name_for(map), input_view.device, map, is_fortran_ordered(input_view, map), context,
            measured);
  const Orientation& orientation = call.orientation;
  const Argument input = call.check.input("input", input_view);
  const Argument upstream = call.check.input("grad_output", grad_output);
  call.check.require_shape(upstream, call.read(input, upstream.shape, options));
  call.require_gradients(input);
  call.require_gradients(upstream);
  std::optional<Image> grad_input;
  std::optional<PointArray> grad_positions;
  if (gradients.input)
    grad_input = as_image(orientation.turned(
        call.check.output("grad_input", *gradients.input, input.shape, input.dtype)));
  if (gradients.positions) {
    const Argument array = call.check.output("grad_positions", *gradients.positions, call.positions,
                                             gradients.positions->dtype);
    call.check.require_floating(array);
    grad_positions = orientation.coordinates(array);
  }
  if (!grad_input && !grad_positions) return;
  call.route.run([&](Backend& backend) {
    backend.sample_backward(call.sampling, as_values(orientation.turned(upstream)),
                            as_image(orientation.turned(input)), grad_input, grad_positions);
  });
}

void transpose(const ConstView& values_view, const Map& map, const View& output_view,
               const PixelOptions& options, const Context& context, std::size_t* measured) {
  Call call("splat", values_view.device, map, false, context, measured);
  Checker& check = call.check;
  const Argument values = check.input("values", values_view);
  // The output stands where sample's input does, and is checked as an output once the rest is
  // known.
  Dims shape =
      call.read({{nullptr, values.dtype, output_view.shape}, "the result"}, values.shape, options);
  call.require_gradients(values);
  Dims whole = output_view.shape;
  whole[0] = shape[0];
  if (!values.shape.empty() && values.shape[0] == 1) shape[0] = 1;
  check.require_shape(values, shape);
  const Image output = as_image(check.output("output", output_view, whole, values.dtype));
  PointArray upstream = as_values(call.orientation.turned(values));
  upstream.batch = whole[0];
  call.route.run([&](Backend& backend) {
    backend.sample_backward(call.sampling, upstream, output, output, {});
  });
}

void pull_back(const ConstView& upstream_view, const Map& map, const MatrixGradients& gradients,
               const Context& context, std::size_t* measured) {
  Call call("matrix_backward", upstream_view.device, map, false, context, measured);
  Checker& check = call.check;
  const Argument upstream = check.input("grad_positions", upstream_view);
  const int rank = upstream.shape.size() - 2;
  if (rank < 1 || rank > kMaxSpatialRank)
    check.fail("grad_positions has shape ", upstream.shape,
               ", expected (N, *P, D) with one to three axes in P");
  if (!map.matrix) check.fail("the map has no matrix");
  const auto size = std::span(upstream.shape).subspan(1, rank);
  call.positions = positions_shape(check, map, rank, {}, Dims(size));
  check.require_shape(upstream, call.positions);
  check.require_floating(upstream);
  call.read_map();
  const Dims shape = joined({call.positions[0], rank}, size);
  set_shapes(shape, shape, call.sampling);
  PullBack job{call.orientation.coordinates(upstream)};
  if (gradients.displacement) {
    if (!map.displacement) check.fail("there is no displacement to have a gradient");
    job.displacement = call.orientation.coordinates(
        check.output("grad_displacement", *gradients.displacement, map.displacement->shape,
                     map.displacement->dtype));
  }
  if (gradients.matrix)
    job.matrix = call.orientation.matrix(
        check.output("grad_matrix", *gradients.matrix, map.matrix->shape, map.matrix->dtype));
  call.route.run([&](Backend& backend) { backend.pull_back(call.sampling, job); });
}

// Calls run(&bytes).
template <class Run>
std::size_t measure(const Run& run) {
  std::size_t bytes = 0;
  run(&bytes);
  return bytes;
}

}  // namespace

Dims resample_output_shape(const ConstView& input, const Map& map,
                           const std::optional<Dims>& size) {
  const Checker check(name_for(map));
  const int rank = check_image_shape(check, "input", input.shape);
  return output_shape(check, input.shape,
                      positions_shape(check, map, rank, size, Dims(spatial_axes(input.shape))));
}

void resample(const ConstView& input, const Map& map, const View& output,
              const PixelOptions& options, const Context& context) {
  forward(input, map, output, options, context, nullptr);
}

void resample_backward(const ConstView& grad_output, const ConstView& input, const Map& map,
                       const PixelGradients& gradients, const PixelOptions& options,
                       const Context& context) {
  backward(grad_output, input, map, gradients, options, context, nullptr);
}

void matrix_backward(const ConstView& grad_positions, const Map& map,
                     const MatrixGradients& gradients, const Context& context) {
  pull_back(grad_positions, map, gradients, context, nullptr);
}

void splat(const ConstView& values, const ConstView& points, Indexing indexing, const View& output,
           const PixelOptions& options, const Context& context) {
  transpose(values, {indexing, points}, output, options, context, nullptr);
}

std::size_t resample_scratch_bytes(const ConstView& input, const Map& map, const View& output,
                                   const PixelOptions& options, const Context& context) {
  return measure([&](std::size_t* bytes) { forward(input, map, output, options, context, bytes); });
}

std::size_t resample_backward_scratch_bytes(const ConstView& grad_output, const ConstView& input,
                                            const Map& map, const PixelGradients& gradients,
                                            const PixelOptions& options, const Context& context) {
  return measure([&](std::size_t* bytes) {
    backward(grad_output, input, map, gradients, options, context, bytes);
  });
}

std::size_t matrix_backward_scratch_bytes(const ConstView& grad_positions, const Map& map,
                                          const MatrixGradients& gradients,
                                          const Context& context) {
  return measure(
      [&](std::size_t* bytes) { pull_back(grad_positions, map, gradients, context, bytes); });
}

std::size_t splat_scratch_bytes(const ConstView& values, const ConstView& points, Indexing indexing,
                                const View& output, const PixelOptions& options,
                                const Context& context) {
  return measure([&](std::size_t* bytes) {
    transpose(values, {indexing, points}, output, options, context, bytes);
  });
}

}  // namespace gridwarp
