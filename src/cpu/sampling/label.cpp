// Label mode: a vote among the corners of linear.
#include "core/label.h"

#include "cpu/sampling/reader.h"

namespace gridwarp::cpu {
namespace {

// For one channel of the lanes [first, first + count) of a vector.
template <int kCorners, class T, class Real>
void vote_for_lanes(const Corners<Real>& corners, const T* plane, T fill, int first, int count,
                    T* to, std::int64_t step) {
  using Label = std::conditional_t<std::is_enum_v<T>, float, T>;  // 16-bit floats are only bits
  for (int lane = first; lane < first + count; ++lane, to += step) {
    Label labels[kCorners];
    Real weights[kCorners];
    for (int corner = 0; corner < kCorners; ++corner) {
      labels[corner] =
          widen<Label>(corners.all_inside ? plane[corners.offset[0][lane] + corners.step[corner]]
                       : corners.inside[corner][lane] != 0 ? plane[corners.offset[corner][lane]]
                                                           : fill);
      weights[corner] = corners.weight[corner][lane];
    }
    if constexpr (std::is_same_v<Label, T>) {
      *to = vote(labels, weights);
    } else {
      *to = narrow<T>(vote(labels, weights));
    }
  }
}

template <class T, class Real>
void vote_for_block(const Call& call, const Block<Real>& block, const KernelsFor<Real>& kernels,
                    std::int64_t item, const Run& run) {
  const Sampling& sampling = call.sampling;
  const PointArray& output = call.values;
  const std::int64_t step = output.points.inner_stride();
  constexpr std::array kByRank{vote_for_lanes<2, T, Real>, vote_for_lanes<4, T, Real>,
                               vote_for_lanes<8, T, Real>};
  const auto vote_for = kByRank.at(sampling.rank - 1);
  // Calls visit(channel, its fill value, first lane, count, where they go) for one vector.
  const auto for_each_stretch = [&](int point, int points, const auto& visit) {
    for_each_piece(output.points, only({run.first + point, points}),
                   [&](std::int64_t at, int first, int count) {
                     for (std::int64_t channel = 0; channel < sampling.channels; ++channel)
                       visit(channel, narrow<T>(sampling.fill_of(channel)), first, count,
                             reinterpret_cast<T*>(output.at(item, channel)) + at);
                   });
  };
  const auto vote_for_vector = [&](const Corners<Real>& corners, int point, int points) {
    for_each_stretch(point, points, [&](std::int64_t channel, T fill, int first, int count, T* to) {
      vote_for(corners, reinterpret_cast<const T*>(call.input.array.at(item, channel)), fill, first,
               count, to, step);
    });
  };
  kernels.corners.for_each_vector(block, whole_image(sampling, call.input),
                                  std::cref(vote_for_vector));
  for (const int point : block.taps.outsides) {
    for_each_stretch(point, std::min(kernels.rows.lanes, run.count - point),
                     [&](std::int64_t /*channel*/, T fill, int /*first*/, int count, T* to) {
                       for (int index = 0; index < count; ++index) to[index * step] = fill;
                     });
  }
}

}  // namespace

template <class Real>
void vote_for_labels(const Call& call, const Block<Real>& block, const KernelsFor<Real>& kernels,
                     std::int64_t item, const Run& run) {
  visit_any(call.values.dtype,
            [&]<class T>(T) { vote_for_block<T>(call, block, kernels, item, run); });
}

template void vote_for_labels(const Call&, const Block<float>&, const KernelsFor<float>&,
                              std::int64_t, const Run&);
template void vote_for_labels(const Call&, const Block<double>&, const KernelsFor<double>&,
                              std::int64_t, const Run&);

}  // namespace gridwarp::cpu
