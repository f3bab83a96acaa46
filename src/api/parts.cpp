// Checks the arguments for one part of a warp.
#include "gridwarp/parts.h"

#include <algorithm>
#include <utility>

#include "api/pixel_call.h"
#include "core/boundary.h"
#include "cpu/sampling/excerpt.h"

namespace gridwarp {
namespace {

// Finishes a Sampling that has been read for the part's own size.
void place_part(PixelCall& call, const WarpPart& part) {
  Sampling& sampling = call.sampling;
  if (!call.route.runs_on_cpu()) call.check.fail("it runs on the CPU alone");
  if (!sampling.is_warp() || !sampling.directions.empty())
    call.check.fail("the map must have neither points nor directions");
  if (part.origin.size() != sampling.rank || part.input_size.size() != sampling.rank ||
      part.size.size() != sampling.rank) {
    call.check.fail("input_size, origin and size are ", part.input_size, ", ", part.origin, " and ",
                    part.size, ", expected ", sampling.rank, " axes in each");
  }
  check_image_shape(call.check, "the whole input", joined({1, 1}, part.input_size));
  for (int axis = 0; axis < sampling.rank; ++axis) {
    const int own = sampling.rank - 1 - axis;
    if (part.origin[own] < 0 || part.origin[own] > kMaxExtent)
      call.check.fail("origin is ", part.origin, ", which is out of range");
    if (part.size[own] != sampling.point_extent[axis])
      call.check.fail("size is ", part.size, ", which the arrays do not have");
    sampling.point_origin[axis] = part.origin[own];
    sampling.whole_extent[axis] = part.input_size[own];
    // Both functions must compute the same positions, and so choose the same precision.
    sampling.float64 =
        sampling.float64 ||
        std::max(part.input_size[own], part.origin[own] + part.size[own]) > Sampling::kMaxExtent32;
  }
}

void require_one_for_each_axis(const PixelCall& call, std::string_view name, std::size_t count) {
  if (std::cmp_not_equal(count, call.sampling.rank))
    call.check.fail(name, " has ", count, " axes, expected ", call.sampling.rank);
}

// An excerpt that is one box of the input is an image like any other, at a shift that an affine
// matrix can take. The kernels are quicker on that. Returns the entries to which the new matrix
// points.
std::vector<double> shift_matrix_into(const Excerpt& box, MatrixArray& matrix, int rank) {
  std::vector<double> entries;
  for (std::int64_t item = 0; item < matrix.batch; ++item) {
    for (int row = 0; row < rank; ++row) {
      for (int column = 0; column <= rank; ++column)
        entries.push_back(matrix.get(matrix.offset_of(item, row, column, rank)));
      entries.back() -= static_cast<double>(box.kept[row][0].start);
    }
  }
  matrix = {.data = reinterpret_cast<std::byte*>(entries.data()),
            .batch = matrix.batch,
            .batch_stride = matrix.batch == 1 ? 0 : rank * (rank + 1),
            .row_stride = rank + 1,
            .column_stride = 1};
  return entries;
}

std::vector<Intervals> reach_of(bool is_exact, const WarpPart& part, const Map& map,
                                std::span<const std::vector<std::int64_t>> cuts,
                                const PixelOptions& options, const Context& context) {
  PixelCall call(is_exact ? "find_reach" : "bound_reach", {}, map, false, context, nullptr);
  PixelOptions unfilled = options;  // the fill has no say in this
  unfilled.fill = 0;
  unfilled.channel_fill = {};
  call.read({{nullptr, part.dtype, joined({1, 1}, part.input_size)}, "the whole input"},
            joined({1, 1}, part.size), unfilled);
  place_part(call, part);
  require_one_for_each_axis(call, "cuts", cuts.size());
  if (!std::ranges::all_of(cuts, std::ranges::is_sorted))
    call.check.fail("cuts must rise on each axis");
  cpu::Cuts from_x;
  std::ranges::reverse_copy(cuts, from_x.begin());
  // At the horizon, what is left out is as large as a rounding. A little further it flips none.
  constexpr int kSpare = 4;
  const int halo =
      call.prefilters ? horizon_of(call.sampling.mode, call.sampling.float64) + kSpare : 0;
  auto found = is_exact ? std::nullopt : cpu::bound_reach(call.sampling, halo, from_x);
  if (!found) found = cpu::find_reach(call.sampling, halo, from_x, cpu::machine_for(context));
  std::vector<Intervals> boxes;
  for (const auto& box : *found) boxes.emplace_back(box.rend() - call.sampling.rank, box.rend());
  return boxes;
}

}  // namespace

std::vector<Intervals> find_reach(const WarpPart& part, const Map& map,
                                  std::span<const std::vector<std::int64_t>> cuts,
                                  const PixelOptions& options, const Context& context) {
  return reach_of(true, part, map, cuts, options, context);
}

std::vector<Intervals> bound_reach(const WarpPart& part, const Map& map,
                                   std::span<const std::vector<std::int64_t>> cuts,
                                   const PixelOptions& options, const Context& context) {
  return reach_of(false, part, map, cuts, options, context);
}

void warp_part(const WarpPart& part, const ConstView& excerpt, std::span<const Intervals> kept,
               const Map& map, const View& output, const PixelOptions& options,
               const Context& context) {
  PixelCall call("warp_part", excerpt.device, map, false, context, nullptr);
  const Argument input = call.check.input("excerpt", excerpt);
  call.check.require_type(input, part.dtype);
  const Dims shape = call.read(input, output.shape, options);
  place_part(call, part);
  require_one_for_each_axis(call, "kept", kept.size());
  Sampling& sampling = call.sampling;
  Excerpt known;
  for (int axis = 0; axis < sampling.rank; ++axis) {
    const int own = sampling.rank - 1 - axis;
    known.kept[axis] = kept[own];
    std::int64_t stop = 0;
    std::int64_t pixels = 0;
    for (const Interval& interval : kept[own]) {
      if (interval.start < stop || interval.stop <= interval.start ||
          interval.stop > part.input_size[own]) {
        call.check.fail("kept has the interval from ", interval.start, " to ", interval.stop,
                        ", expected rising ones within ", part.input_size[own], " pixels");
      }
      known.dropped[axis].push_back(interval.start - pixels);
      pixels += interval.stop - interval.start;
      stop = interval.stop;
    }
    if (pixels != sampling.extent[axis])
      call.check.fail("excerpt has shape ", input.shape, ", but kept has ", pixels,
                      " pixels on spatial axis ", own);
  }
  // A periodic rule, a prefilter and a cutoff depend on where the input really ends.
  const bool is_box = std::ranges::all_of(kept, [](const auto& axis) { return axis.size() == 1; });
  std::vector<double> shifted;
  if (is_box && sampling.matrix && !sampling.matrix->is_projective &&
      !is_periodic(sampling.padding) && !call.prefilters && sampling.cutoff == Cutoff::none) {
    shifted = shift_matrix_into(known, *sampling.matrix, sampling.rank);
    sampling.whole_extent = sampling.extent;
  } else {
    sampling.excerpt = &known;
  }
  const PointArray result = as_values(call.check.output("output", output, shape, call.result_type));
  call.route.run([&](Backend& backend) { call.steps(backend).sample(as_image(input), result); });
}

}  // namespace gridwarp
