// What the sampling operators share: their checks, and how they describe arrays to a back end.
#pragma once

#include <span>

#include "api/checks.h"
#include "core/sampling.h"

namespace gridwarp {

// Twice this, plus a few pixels, is still exact in the float64 geometry.
inline constexpr std::int64_t kMaxExtent = std::int64_t{1} << 48;

PointArray as_values(const Argument& argument);       // (N, C, *P)
PointArray as_coordinates(const Argument& argument);  // (N, *P, D)
Image as_image(const Argument& argument);

// Returns the number of spatial axes.
int check_image_shape(const Checker& check, std::string_view name, const Dims& shape);

// Checks the mode, padding and fill against the input and the type of the result, and sets them.
// Requires the source and the cutoff.
void set_options(const Checker& check, const Argument& input, DType result,
                 const GridSampleOptions& options, Sampling& sampling);

// Sets the rank and the sizes. An output with more than three axes of points has its outer ones
// merged.
void set_shapes(const Dims& input, const Dims& output, Sampling& sampling);

// `values` has the type of the result.
std::vector<Argument> check_directions(Checker& check, const Argument& values,
                                       std::span<const ConstView> directions, const Dims& shape);

void require_common_type(const Checker& check, const Argument& argument, std::string_view use);

}  // namespace gridwarp
