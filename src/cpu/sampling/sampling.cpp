#include "cpu/sampling.h"

#include <algorithm>
#include <optional>

#include "cpu/sampling/copy.h"
#include "cpu/sampling/pass.h"

namespace gridwarp::cpu {
namespace {

void clear(const PointArray& array, std::int64_t channels, std::int64_t points,
           const Machine& machine) {
  alignas(kCacheLine) float zeros[kBlockPoints] = {};
  alignas(kCacheLine) double wide_zeros[kBlockPoints] = {};
  const Blocks blocks(array.batch, channels == 0 ? 0 : points, channels);
  blocks.run(machine.threads, [&](std::int64_t item, const Run& run, int /*worker*/) {
    for_each_slice(array, item, 0, channels, kGroupChannels, [&](const Slice& slice) {
      is_wide_integer(array.dtype)
          ? machine.kernels.float64.rows.write(slice, only(run), {wide_zeros, 0})
          : machine.kernels.float32.rows.write(slice, only(run), {zeros, 0});
    });
  });
}

template <class Real>
void run_in(Call& call, const Machine& machine) {
  // Items that read one image are one long item, unless a position depends on its point's index.
  if (call.shares_image() && !call.sampling.is_warp()) {
    call.join_items();
    call.sampling.points *= call.sampling.batch;
    call = call.items(0, 1);
  }
  // Slopes that are summed over the batch cannot go with the tiles of one item.
  std::optional<Pass<Real>> slopes;
  if (call.sums_slopes() && call.grad_input) {
    Call alone = call;
    alone.grad_input.reset();
    call.grad_coordinates.reset();
    slopes.emplace(alone, machine);
  }
  Pass<Real>(call, machine).run();
  if (slopes) slopes->run();
}

void run(Call call, const Machine& machine) {
  const Sampling& sampling = call.sampling;
  if (sampling.has_own_pixels() && sampling.margin == 0) {
    const auto copy = sampling.float64 ? copy_points<double> : copy_points<float>;
    return copy(call.grad_input ? call.values : call.input.array,
                call.grad_input ? call.grad_input->array : call.values, sampling.channels,
                sampling.points, machine);
  }
  std::ranges::copy(call.sampling.directions, call.direction_arrays.begin());
  (fits_float32(call) ? run_in<float> : run_in<double>)(call, machine);
}

}  // namespace

void sample(const Sampling& sampling, const Image& input, const PointArray& output,
            const Machine& machine) {
  if (sampling.is_empty()) return;
  if (sampling.vanishes(0)) return clear(output, sampling.channels, sampling.points, machine);
  run({sampling, {}, input, output}, machine);
}

void sample_backward(const Sampling& sampling, const PointArray& grad_output, const Image& input,
                     const std::optional<Image>& grad_input,
                     const std::optional<PointArray>& grad_coordinates, const Machine& machine) {
  const bool has_sums = grad_input && !sampling.is_empty() && !sampling.vanishes(0);
  const bool has_slopes = grad_coordinates && !sampling.is_empty() && !sampling.vanishes(1);
  if (has_sums || has_slopes) {
    run({sampling,
         {},
         input,
         grad_output,
         has_sums ? grad_input : std::nullopt,
         has_slopes ? grad_coordinates : std::nullopt},
        machine);
  }
  if (grad_input && !has_sums)
    clear(grad_input->array, sampling.channels, sampling.pixels(), machine);
  if (grad_coordinates && !has_slopes)
    clear(*grad_coordinates, sampling.rank, sampling.points, machine);
}

}  // namespace gridwarp::cpu
