// Takes the gradient of a warp's positions back to its displacement and its matrix. The matrix's
// sums have a fixed order: by thread, by block, and then over the blocks.
#include "gpu/operators.h"
#include "gpu/sampling/point.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

constexpr int kPointsPerThread = 8;

template <int kRank>
struct PullPoints {
  static constexpr int kSide = kRank + 1;

  struct Shared {
    double sums[kBlockThreads];
    double entries[kSide * kSide];
  };

  // A block takes a stretch of points, in one item or for a broadcast displacement in all.
  GRIDWARP_DEVICE void operator()(const Thread& thread, Shared& shared) const {
    const std::int64_t stretch = thread.block % stretches;
    const std::int64_t first_item = thread.block / stretches * items_each;
    const std::int64_t first = stretch * kBlockThreads * kPointsPerThread + thread.index;
    double to_points[kPointsPerThread][kRank] = {};
    for (std::int64_t item = first_item; item < first_item + items_each; ++item) {
      const Projection<kRank> projection = matrix_of(item, thread, shared);
      double sums[kSide][kSide] = {};
      for_each_point(first, [&](int turn, const std::int64_t* at) {
        double point[kRank];
        double of_position[kRank];
        for (int axis = 0; axis < kRank; ++axis) {
          point[axis] = static_cast<double>(at[axis]) +
                        (displacement.data == nullptr ? 0 : read(displacement, at, item, axis));
          of_position[axis] = read(upstream, at, item, axis);
        }
        projection.pull_back(point, of_position, to_points[turn], sums);
      });
      for (int entry = 0; entry < kSide * kSide && needs_matrix; ++entry) {
        const double total = sum_over_block(thread, sums[entry / kSide][entry % kSide], shared);
        if (thread.index == 0)
          partial[(item * stretches + stretch) * kSide * kSide + entry] = total;
      }
    }
    if (gradient.data == nullptr) return;
    for_each_point(first, [&](int turn, const std::int64_t* at) {
      for (int axis = 0; axis < kRank; ++axis) {
        store<false>(gradient.data, gradient.dtype,
                     gradient.offset_of(at, first_item) + axis * gradient.stride[kChannelAxis],
                     to_points[turn][axis]);
      }
    });
  }

  // One thread reads each entry. If all read all, the offsets would outnumber AMD's scalar
  // registers.
  GRIDWARP_DEVICE Projection<kRank> matrix_of(std::int64_t item, const Thread& thread,
                                              Shared& shared) const {
    __syncthreads();
    if (thread.index < kSide * (matrix.is_projective ? kSide : kRank)) {
      shared.entries[thread.index] =
          matrix.get(matrix.offset_of(item, thread.index / kSide, thread.index % kSide, kRank));
    }
    __syncthreads();
    return {{.data = reinterpret_cast<std::byte*>(shared.entries),
             .row_stride = kSide,
             .column_stride = 1,
             .is_projective = matrix.is_projective},
            0};
  }

  template <class Visit>
  GRIDWARP_DEVICE void for_each_point(std::int64_t point, const Visit& visit) const {
    for (int turn = 0; turn < kPointsPerThread && point < points; ++turn, point += kBlockThreads) {
      const std::int64_t at[] = {point % width, point / width % height, point / width / height};
      visit(turn, at);
    }
  }

  GRIDWARP_DEVICE static double read(const Array<std::int64_t>& array, const std::int64_t* at,
                                     std::int64_t item, int axis) {
    return load<double, false>(array.data, array.dtype,
                               array.offset_of(at, item) + axis * array.stride[kChannelAxis]);
  }

  // Only thread 0 gets it.
  GRIDWARP_DEVICE static double sum_over_block(const Thread& thread, double value, Shared& shared) {
    for (int half = kBlockThreads / 2; half > 0; half /= 2) {
      if (thread.index >= half && thread.index < 2 * half) shared.sums[thread.index] = value;
      __syncthreads();
      if (thread.index < half) value += shared.sums[thread.index + half];
    }
    return value;
  }

  Array<std::int64_t> upstream;
  Array<std::int64_t> displacement;
  Array<std::int64_t> gradient;
  MatrixArray matrix;
  std::int64_t width;
  std::int64_t height;
  std::int64_t points;
  std::int64_t stretches;
  std::int64_t items_each;
  double* partial;
  bool needs_matrix;
};

struct SumMatrices {
  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    const int side = rank + 1;
    const std::int64_t item = thread.overall() / (side * side);
    const auto entry = static_cast<int>(thread.overall() % (side * side));
    if (item >= target.batch || (entry / side == rank && !target.is_projective)) return;
    double total = 0;
    for (std::int64_t part = item * parts; part < (item + 1) * parts; ++part)
      total += partial[part * side * side + entry];
    store<false>(target.data, target.dtype,
                 target.offset_of(item, entry / side, entry % side, rank), total);
  }

  MatrixArray target;
  const double* partial;
  std::int64_t parts;
  int rank;
};

}  // namespace

void pull_back(Queue& queue, const Sampling& sampling, const PullBack& job) {
  const auto array = [&](const PointArray& points) {
    return Array<std::int64_t>(strided_points(sampling, points, sampling.rank));
  };
  const std::int64_t entries = (sampling.rank + 1) * (sampling.rank + 1);
  const std::int64_t stretches = divide_up(sampling.points, kBlockThreads * kPointsPerThread);
  const std::int64_t items = job.displacement ? job.displacement->batch : sampling.batch;
  auto* const partial = queue.take<double>(job.matrix ? sampling.batch * stretches * entries : 0);
  with_rank(sampling.rank, [&](auto rank) {
    queue.launch(
        PullPoints<decltype(rank)::value>{
            array(job.grad_positions), array(sampling.coordinates),
            array(job.displacement.value_or(PointArray{})), sampling.matrix.value_or(MatrixArray{}),
            sampling.point_extent[0], sampling.point_extent[1], sampling.points, stretches,
            items == 0 ? 0 : sampling.batch / items, partial, job.matrix.has_value()},
        items * stretches);
  });
  if (!job.matrix || job.matrix->batch == 0) return;
  queue.launch_over(SumMatrices{*job.matrix, partial,
                                sampling.batch / job.matrix->batch * stretches, sampling.rank},
                    job.matrix->batch * entries);
}

}  // namespace gridwarp::GRIDWARP_GPU
