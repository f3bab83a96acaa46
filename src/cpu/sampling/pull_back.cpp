// Takes the gradient of a warp's positions back to its displacement and its matrix.
#include <array>

#include "cpu/sampling.h"
#include "cpu/sampling/blocks.h"
#include "cpu/scratch.h"

namespace gridwarp::cpu {
namespace {

template <int kRank>
class Puller {
 public:
  // A task has a fixed stretch of points, so that the matrix's sums have one order.
  static constexpr std::int64_t kTaskPoints = 16 * kBlockPoints;

  Puller(const Sampling& sampling, const PullBack& job, const Machine& machine)
      : sampling_(sampling),
        job_(job),
        machine_(machine),
        rows_(machine.kernels.float64.rows),
        stretches_(divide_up(sampling.points, kTaskPoints)),
        sums_(sampling.batch * stretches_) {}

  void run() {
    // A broadcast displacement gets the sum over the batch.
    const std::int64_t items = job_.displacement ? job_.displacement->batch : sampling_.batch;
    const std::int64_t items_each = items == 0 ? 0 : sampling_.batch / items;
    std::fill_n(sums_.data(), sampling_.batch * stretches_, Sums{});
    machine_.threads.parallel_for(items * stretches_, [&](std::int64_t task, int /*worker*/) {
      const std::int64_t first = task % stretches_ * kTaskPoints;
      for_each_block(first, std::min(first + kTaskPoints, sampling_.points), kBlockPoints,
                     [&](const Run& run) { run_block(task / stretches_, items_each, run); });
    });
    if (job_.matrix) write_matrices(*job_.matrix);
  }

 private:
  struct Sums {
    double entries[kRank + 1][kRank + 1];
  };

  void run_block(std::int64_t first_item, std::int64_t items, const Run& run) const {
    RowBuffer<double, kRank, kBlockPoints> buffers[2];
    RowBuffer<double, kRank, kBlockPoints> gradient{};
    for (std::int64_t item = first_item; item < first_item + items; ++item) {
      const bool is_displaced = sampling_.source == Origin::displacement;
      const Rows<double> upstream =
          rows_.read({job_.grad_positions, item, 0, kRank}, only(run), buffers[0].rows());
      const Rows<double> moves = is_displaced ? rows_.read({sampling_.coordinates, item, 0, kRank},
                                                           only(run), buffers[1].rows())
                                              : Rows<double>{};
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a pull-back always has one
      const Projection<kRank> matrix(*sampling_.matrix, item);
      const PerAxis<std::int64_t>& extent = sampling_.point_extent;
      std::array at{run.first % extent[0], run.first / extent[0] % extent[1],
                    run.first / extent[0] / extent[1]};
      Sums sums{};
      for (int index = 0; index < run.count; ++index) {
        double point[kRank];
        double of_position[kRank];
        double to_point[kRank] = {};
        for (int axis = 0; axis < kRank; ++axis) {
          point[axis] = static_cast<double>(at[axis]) + (is_displaced ? moves[axis][index] : 0);
          of_position[axis] = upstream[axis][index];
        }
        matrix.pull_back(point, of_position, to_point, sums.entries);
        for (int axis = 0; axis < kRank; ++axis) gradient.rows()[axis][index] += to_point[axis];
        for (int axis = 0; axis < kRank && ++at[axis] == extent[axis]; ++axis) at[axis] = 0;
      }
      add(sums, sums_[item * stretches_ + run.first / kTaskPoints]);
    }
    if (job_.displacement)
      rows_.write({*job_.displacement, first_item, 0, kRank}, only(run), gradient.rows());
  }

  static void add(const Sums& part, Sums& total) {
    for (int row = 0; row <= kRank; ++row) {
      for (int column = 0; column <= kRank; ++column)
        total.entries[row][column] += part.entries[row][column];
    }
  }

  void write_matrices(const MatrixArray& target) const {
    for (std::int64_t item = 0; item < target.batch; ++item) {
      const std::int64_t parts = sampling_.batch / target.batch * stretches_;
      Sums total{};
      for (std::int64_t part = 0; part < parts; ++part) add(sums_[item * parts + part], total);
      visit_floating(target.dtype, [&](auto type) {
        using T = decltype(type);
        for (int row = 0; row < kRank + (target.is_projective ? 1 : 0); ++row) {
          for (int column = 0; column <= kRank; ++column) {
            reinterpret_cast<T*>(target.data)[target.offset_of(item, row, column, kRank)] =
                narrow<T>(total.entries[row][column]);
          }
        }
      });
    }
  }

  const Sampling& sampling_;
  const PullBack& job_;
  const Machine& machine_;
  const RowKernels<double>& rows_;
  std::int64_t stretches_;
  Scratch<Sums> sums_;
};

}  // namespace

void pull_back(const Sampling& sampling, const PullBack& job, const Machine& machine) {
  if (sampling.rank == 1) Puller<1>(sampling, job, machine).run();
  if (sampling.rank == 2) Puller<2>(sampling, job, machine).run();
  if (sampling.rank == 3) Puller<3>(sampling, job, machine).run();
}

}  // namespace gridwarp::cpu
