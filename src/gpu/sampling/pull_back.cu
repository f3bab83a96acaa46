// Takes the gradient of a warp's positions back to its displacement and its matrix. The matrix's
// sums have a fixed order: by thread, by block, and then over the blocks.
#include "gpu/operators.h"
#include "gpu/sampling/point.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

constexpr int kPointsPerThread = 8;

// Gradients are divided by a projective matrix's last row, so large entries would make them
// underflow.
constexpr int kEntryExponent = 0;

template <class Real, int kRank>
struct PullPoints {
  using Wide = WideFor<Real>;
  using Matrix = Entries<Real, kRank>;
  static constexpr int kSide = kRank + 1;

  struct Shared {
    Wide sums[kBlockThreads];
    Projection<kRank, Wide> projection;
  };

  // A block takes a stretch of points, in one item or for a broadcast displacement in all.
  GRIDWARP_DEVICE void operator()(const Thread& thread, Shared& shared) const {
    const std::int64_t stretch = thread.block % stretches;
    const std::int64_t first_item = thread.block / stretches * items_each;
    const std::int64_t first = stretch * kBlockThreads * kPointsPerThread + thread.index;
    Wide to_points[kPointsPerThread][kRank] = {};
    for (std::int64_t item = first_item; item < first_item + items_each; ++item) {
      share_matrix(item, thread, shared);
      Wide sums[kSide][kSide] = {};
      for_each_point(first, [&](int turn, const std::int64_t* at) {
        Wide point[kRank];
        Real of_position[kRank];
        for (int axis = 0; axis < kRank; ++axis) {
          const Real move = displacement.data == nullptr ? 0 : read(displacement, at, item, axis);
          point[axis] = Matrix::joined({static_cast<Real>(at[axis]), move});
          of_position[axis] = read(upstream, at, item, axis);
        }
        shared.projection.pull_back(point, of_position, to_points[turn], sums);
      });
      for (int entry = 0; entry < kSide * kSide && needs_matrix; ++entry) {
        const Wide total = sum_over_block(thread, sums[entry / kSide][entry % kSide], shared);
        if (thread.index == 0)
          partial[(item * stretches + stretch) * kSide * kSide + entry] = total;
      }
    }
    if (gradient.data == nullptr) return;
    for_each_point(first, [&](int turn, const std::int64_t* at) {
      for (int axis = 0; axis < kRank; ++axis) {
        store<false>(gradient.data, gradient.dtype,
                     gradient.offset_of(at, first_item) + axis * gradient.stride[kChannelAxis],
                     static_cast<Real>(to_points[turn][axis]));
      }
    });
  }

  // One thread reads each entry. If all read all, the offsets would outnumber AMD's scalar
  // registers.
  GRIDWARP_DEVICE void share_matrix(std::int64_t item, const Thread& thread, Shared& shared) const {
    __syncthreads();
    if (thread.index < kSide * kSide) {
      const int row = thread.index / kSide;
      const int column = thread.index % kSide;
      shared.projection.entries[row][column] =
          row < kRank || matrix.is_projective ? Matrix(matrix, item, kEntryExponent)(row, column)
                                              : Wide{0};
    }
    if (thread.index == 0) shared.projection.is_projective = matrix.is_projective;
    __syncthreads();
  }

  template <class Visit>
  GRIDWARP_DEVICE void for_each_point(std::int64_t point, const Visit& visit) const {
    for (int turn = 0; turn < kPointsPerThread && point < points; ++turn, point += kBlockThreads) {
      const std::int64_t at[] = {point % width, point / width % height, point / width / height};
      visit(turn, at);
    }
  }

  GRIDWARP_DEVICE static Real read(const Array<std::int64_t>& array, const std::int64_t* at,
                                   std::int64_t item, int axis) {
    return load<Real, false>(array.data, array.dtype,
                             array.offset_of(at, item) + axis * array.stride[kChannelAxis]);
  }

  // Only thread 0 gets it.
  GRIDWARP_DEVICE static Wide sum_over_block(const Thread& thread, Wide value, Shared& shared) {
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
  Wide* partial;
  bool needs_matrix;
};

template <class Real, int kRank>
struct SumMatrices {
  static constexpr int kSide = kRank + 1;

  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    const std::int64_t item = thread.overall() / (kSide * kSide);
    const auto entry = static_cast<int>(thread.overall() % (kSide * kSide));
    if (item >= target.batch || (entry / kSide == kRank && !target.is_projective)) return;
    WideFor<Real> total = 0;
    for (std::int64_t part = item * parts; part < (item + 1) * parts; ++part)
      total += partial[part * kSide * kSide + entry];
    // `total` is the gradient of the scaled entries.
    const int shift = Entries<Real, kRank>(matrix, item, kEntryExponent).shift();
    store<false>(target.data, target.dtype,
                 target.offset_of(item, entry / kSide, entry % kSide, kRank),
                 std::ldexp(static_cast<Real>(total), shift));
  }

  MatrixArray matrix;
  MatrixArray target;
  const WideFor<Real>* partial;
  std::int64_t parts;
};

template <class Real, int kRank>
void launch(Queue& queue, const Sampling& sampling, const PullBack& job) {
  const auto array = [&](const PointArray& points) {
    return Array<std::int64_t>(strided_points(sampling, points, kRank));
  };
  constexpr std::int64_t kEntries = (kRank + 1) * (kRank + 1);
  const MatrixArray matrix = sampling.matrix.value_or(MatrixArray{});
  const std::int64_t stretches = divide_up(sampling.points, kBlockThreads * kPointsPerThread);
  const std::int64_t items = job.displacement ? job.displacement->batch : sampling.batch;
  auto* const partial =
      queue.take<WideFor<Real>>(job.matrix ? sampling.batch * stretches * kEntries : 0);
  queue.launch(
      PullPoints<Real, kRank>{array(job.grad_positions), array(sampling.coordinates),
                              array(job.displacement.value_or(PointArray{})), matrix,
                              sampling.point_extent[0], sampling.point_extent[1], sampling.points,
                              stretches, items == 0 ? 0 : sampling.batch / items, partial,
                              job.matrix.has_value()},
      items * stretches);
  if (!job.matrix || job.matrix->batch == 0) return;
  queue.launch_over(SumMatrices<Real, kRank>{matrix, *job.matrix, partial,
                                             sampling.batch / job.matrix->batch * stretches},
                    job.matrix->batch * kEntries);
}

// A float64 matrix alone does not need float64 arithmetic, but its gradient does.
bool is_narrow(const Sampling& sampling, const PullBack& job) {
  return sampling.suits_float32() && job.grad_positions.dtype != DType::float64 &&
         sampling.coordinates.dtype != DType::float64 &&
         !(job.matrix && job.matrix->dtype == DType::float64);
}

}  // namespace

void pull_back(Queue& queue, const Sampling& sampling, const PullBack& job) {
  with_rank(sampling.rank, [&](auto rank) {
    constexpr int kRank = decltype(rank)::value;
    (is_narrow(sampling, job) ? launch<float, kRank> : launch<double, kRank>)(queue, sampling, job);
  });
}

}  // namespace gridwarp::GRIDWARP_GPU
