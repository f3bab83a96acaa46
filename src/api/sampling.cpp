#include "api/sampling.h"

#include <algorithm>
#include <cmath>

#include "core/element.h"

namespace gridwarp {
namespace {

PointArray as_point_array(const Argument& argument, int channel_axis) {
  PointArray array{argument.placed,   argument.dtype,      size_of(argument.dtype),
                   argument.shape[0], argument.strides[0], argument.strides[channel_axis]};
  for (int axis = 1; axis < argument.shape.size(); ++axis) {
    if (axis != channel_axis) array.points.append(argument.shape[axis], argument.strides[axis]);
  }
  return array;
}

}  // namespace

PointArray as_values(const Argument& argument) { return as_point_array(argument, 1); }

PointArray as_coordinates(const Argument& argument) {
  return as_point_array(argument, argument.shape.size() - 1);
}

Image as_image(const Argument& argument) {
  Image image{as_values(argument)};
  const int last = argument.shape.size() - 1;
  for (int axis = 0; axis < last - 1; ++axis) image.stride[axis] = argument.strides[last - axis];
  return image;
}

int check_image_shape(const Checker& check, std::string_view name, const Dims& shape) {
  const int rank = shape.size() - 2;
  if (rank < 1 || rank > kMaxSpatialRank) {
    check.fail(name, " has shape ", shape, ", expected (N, C) and one to three spatial axes");
  }
  check.element_count(name, shape);
  for (const std::int64_t extent : std::span(shape).subspan(2)) {
    if (extent == 0) check.fail(name, " has shape ", shape, ", with an empty spatial axis");
    if (extent > kMaxExtent) check.fail(name, " has shape ", shape, ", which overflows");
  }
  return rank;
}

void require_common_type(const Checker& check, const Argument& argument, std::string_view use) {
  if (!is_common_type(argument.dtype)) {
    check.fail<TypeError>(argument.name, " has type ", argument.dtype, ", but ", use,
                          " needs a floating type, uint8, int16 or uint16");
  }
}

void set_options(const Checker& check, const Argument& input, DType result,
                 const GridSampleOptions& options, Sampling& sampling) {
  if (options.mode > Mode::spline5) check.fail("unknown mode ", static_cast<int>(options.mode));
  if (options.padding > Padding::wrap) {
    check.fail("unknown padding ", static_cast<int>(options.padding));
  }
  if (sampling.source == Origin::grid) {
    if (options.mode >= Mode::label)
      check.fail("mode '", name_of(options.mode), "' is for sample and warp");
    if (options.mode != Mode::nearest) require_common_type(check, input, "any mode but nearest");
  }
  const auto fills =
      options.channel_fill.empty() ? std::span(&options.fill, 1) : options.channel_fill;
  if (!options.channel_fill.empty() && std::ssize(fills) != input.shape[1]) {
    check.fail("fill has ", fills.size(), " values but input has ", input.shape[1], " channels");
  }
  for (const double fill : fills) {
    if (!std::isfinite(fill) && !is_floating(result)) {
      check.fail("fill is ", fill, ", which ", result == input.dtype ? "input's" : "the result's",
                 " type ", result, " cannot hold");
    }
    if (options.mode == Mode::label && is_floating(result) && std::fmod(fill, 1) != 0)
      check.fail("fill is ", fill, ", but mode 'label' needs whole numbers");
  }
  sampling.mode = options.mode;
  const bool about_centres = options.padding == Padding::reflection && options.align_corners;
  sampling.padding = about_centres ? Padding::mirror : options.padding;
  if (options.padding == Padding::zeros || sampling.cutoff != Cutoff::none) {
    sampling.fill = options.fill;
    sampling.channel_fill = options.channel_fill;
    const auto is_finite = [](double fill) { return std::isfinite(fill); };
    sampling.avoids_fill =
        sampling.source != Origin::grid && !std::ranges::all_of(fills, is_finite);
  }
}

void set_shapes(const Dims& input, const Dims& output, Sampling& sampling) {
  sampling.rank = input.size() - 2;
  sampling.batch = output[0];
  sampling.channels = output[1];
  sampling.points = 1;
  for (int axis = 0; axis < sampling.rank; ++axis)
    sampling.extent[axis] = input[input.size() - 1 - axis];
  sampling.whole_extent = sampling.extent;
  for (int axis = 0; axis < output.size() - 2; ++axis) {
    const std::int64_t size = output[output.size() - 1 - axis];
    sampling.point_extent[std::min(axis, kMaxSpatialRank - 1)] *= size;
    sampling.points *= size;
  }
}

std::vector<Argument> check_directions(Checker& check, const Argument& values,
                                       std::span<const ConstView> directions, const Dims& shape) {
  if (directions.size() > kMaxDirections) {
    check.fail("directions has ", directions.size(), " arrays, the most is ", kMaxDirections);
  }
  std::vector<Argument> checked;
  for (const ConstView& view : directions) {
    checked.push_back(check.input("direction", view));
    check.require_floating(values);
    check.require_floating(checked.back());
    check.require_shape(checked.back(), shape);
  }
  return checked;
}

}  // namespace gridwarp
