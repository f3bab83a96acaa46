#include "cpu/sampling.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>

#include "cpu/sampling/gather.h"
#include "cpu/sampling/label.h"
#include "cpu/sampling/nearest.h"
#include "cpu/sampling/scatter.h"
#include "cpu/sampling/slope.h"
#include "cpu/sampling/sorted_points.h"

namespace gridwarp::cpu {
namespace {

constexpr std::int64_t kMaxOffset32 = std::numeric_limits<std::int32_t>::max();

// The greatest distance between two pixels of one channel of one item.
std::int64_t reach_of(const Sampling& sampling, const Image& input) {
  std::int64_t reach = 0;
  for (int axis = 0; axis < sampling.rank; ++axis) {
    reach += (sampling.extent[axis] - 1) * std::abs(input.stride[axis]);
  }
  return reach;
}

// Whether float32 holds every pixel index exactly, and int32 every offset.
bool fits_float32(const Sampling& sampling, const Image& input) {
  return sampling.suits_float32() && reach_of(sampling, input) <= kMaxOffset32 &&
         sampling.pixels() <= kMaxOffset32;
}

// Where items have few points, lets each block take its points from several of them.
class RunOn {
 public:
  RunOn(const Sampling& original, const Image& input) : sampling(original) {
    if (sampling.is_warp() || sampling.batch < 2 || sampling.points == 0 ||
        sampling.points >= kBlockPoints)
      return;
    const std::int64_t later_items =
        std::min(sampling.batch - 1, kBlockPoints / sampling.points + 1);
    sampling.points_run_on =
        reach_of(sampling, input) + later_items * std::abs(input.array.batch_stride) <=
        kMaxOffset32;
    sampling.coordinates = adapt(sampling.coordinates);
    std::ranges::transform(original.directions, directions_.begin(),
                           [this](const PointArray& direction) { return adapt(direction); });
    sampling.directions = std::span(directions_).first(original.directions.size());
  }

  [[nodiscard]] PointArray adapt(PointArray array) const {
    if (sampling.points_run_on)
      array.points = array.points.within(sampling.batch, array.batch_stride);
    return array;
  }

  Sampling sampling;

 private:
  std::array<PointArray, kMaxDirections> directions_;
};

void clear(const PointArray& array, std::int64_t channels, std::int64_t points,
           const Machine& machine) {
  alignas(kCacheLine) float zeros[kBlockPoints] = {};
  const Blocks blocks(array.batch, {channels == 0 ? 0 : points, kBlockPoints, false}, channels);
  blocks.run(machine.threads, [&](std::int64_t item, const Run& run, int /*worker*/) {
    for_each_group(channels, [&](std::int64_t channel, int count) {
      machine.kernels.float32.rows.write({array, item, channel, count}, only(run), {zeros, 0});
    });
  });
}

template <class Real>
void forward_in_order(const Sampling& sampling, const Image& input, const PointArray& output,
                      const Machine& machine) {
  if (sampling.vanishes(0)) {
    clear(output, sampling.channels, sampling.points, machine);
  } else if (sampling.mode == Mode::nearest) {
    copy_nearest<Real>(sampling, input, output, machine);
  } else if (sampling.mode == Mode::label) {
    vote_for_labels<Real>(sampling, input, output, machine);
  } else if (std::is_same_v<Real, float> && machine.kernels.gather_pixels != nullptr &&
             is_picture(sampling, input, output)) {
    gather_picture(sampling, input, output, machine);
  } else {
    gather<Real>(sampling, input, output, machine);
  }
}

template <class Real>
void backward_in_order(const Sampling& sampling, const PointArray& grad_output, const Image& input,
                       const std::optional<Image>& grad_input,
                       const std::optional<PointArray>& grad_coordinates, const Machine& machine) {
  // Both allocate before either writes, so that running out of memory leaves nothing half done.
  std::optional<Scatter<Real>> scatter;
  std::optional<Slope<Real>> slope;
  if (grad_input && !sampling.is_empty() && !sampling.vanishes(0)) {
    scatter.emplace(sampling, grad_output, *grad_input, machine);
  }
  if (grad_coordinates && !sampling.is_empty() && !sampling.vanishes(1)) {
    slope.emplace(sampling, grad_output, input, *grad_coordinates, machine);
  }

  if (scatter) {
    scatter->run();
  } else if (grad_input) {
    clear(grad_input->array, sampling.channels, sampling.pixels(), machine);
  }
  if (slope) {
    slope->run();
  } else if (grad_coordinates) {
    clear(*grad_coordinates, sampling.rank, sampling.points, machine);
  }
}

template <class Real>
void forward_in_best_order(const Sampling& sampling, const Image& input, const PointArray& output,
                           const Machine& machine) {
  if (!SortedPoints<Real>::pays(sampling, input, machine))
    return forward_in_order<Real>(sampling, input, output, machine);
  const SortedPoints<Real> points(sampling, machine);
  const auto values = points.room_for(sampling.batch, sampling.channels);
  forward_in_order<Real>(points.sampling(), input, values.array, machine);
  points.unsort(values, output);
}

template <class Real>
void backward_in_best_order(const Sampling& sampling, const PointArray& grad_output,
                            const Image& input, const std::optional<Image>& grad_input,
                            const std::optional<PointArray>& grad_coordinates,
                            const Machine& machine) {
  if (!SortedPoints<Real>::pays(sampling, input, machine))
    return backward_in_order<Real>(sampling, grad_output, input, grad_input, grad_coordinates,
                                   machine);
  const SortedPoints<Real> points(sampling, machine);
  const auto upstream = points.sorted(grad_output, sampling.channels);
  const auto slopes =
      points.room_for(grad_coordinates ? grad_coordinates->batch : 0, sampling.rank);
  backward_in_order<Real>(points.sampling(), upstream.array, input, grad_input,
                          grad_coordinates ? std::optional(slopes.array) : std::nullopt, machine);
  if (grad_coordinates) points.unsort(slopes, *grad_coordinates);
}

}  // namespace

void sample(const Sampling& sampling, const Image& input, const PointArray& output,
            const Machine& machine) {
  if (sampling.is_empty()) return;
  const RunOn call(sampling, input);
  (fits_float32(sampling, input)
       ? forward_in_best_order<float>
       : forward_in_best_order<double>)(call.sampling, input, call.adapt(output), machine);
}

void sample_backward(const Sampling& sampling, const PointArray& grad_output, const Image& input,
                     const std::optional<Image>& grad_input,
                     const std::optional<PointArray>& grad_coordinates, const Machine& machine) {
  const RunOn call(sampling, input);
  (fits_float32(sampling, input)
       ? backward_in_best_order<float>
       : backward_in_best_order<double>)(call.sampling, call.adapt(grad_output), input, grad_input,
                                         grad_coordinates
                                             ? std::optional(call.adapt(*grad_coordinates))
                                             : std::nullopt,
                                         machine);
}

}  // namespace gridwarp::cpu
