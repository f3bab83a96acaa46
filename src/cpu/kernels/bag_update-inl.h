// The optimizers. Each takes the finished gradient of one row of a table.
#pragma once

#include "cpu/kernels/bag_dot-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Calls change(values) on some columns of a row: in place if they are adjacent and of type Real,
// and otherwise on a copy that then goes back.
template <class Real, class Change>
HWY_INLINE void change_columns(const Matrix& matrix, std::int64_t row, std::int64_t first,
                               int count, const Change& change) {
  alignas(kCacheLine) Real copy[kBlockColumns];
  const bool is_in_place = matrix.dtype == kDTypeOf<Real> && matrix.column_stride == 1;
  if (!is_in_place) move_columns<Flow::to_rows>(matrix, row, first, copy, count);
  change(is_in_place ? reinterpret_cast<Real*>(matrix.at(row, first)) : copy);
  if (!is_in_place) move_columns<Flow::to_array>(matrix, row, first, copy, count);
}

HWY_INLINE void prefetch_row(const Matrix& matrix, std::int64_t row, std::int64_t columns) {
  const std::int64_t bytes = std::min<std::int64_t>(columns, kBlockColumns) * matrix.element_size;
  if (matrix.column_stride == 1) prefetch_bytes(matrix.at(row, 0), bytes);
}

// Returns the row's rate, which is the learning rate over the root of its state.
template <class Real>
HWY_INLINE Real step_rowwise_state(const Update& update, std::int64_t row, const Real* gradient,
                                   std::int64_t columns) {
  Real squares = 0;
  for_each_block(columns, [&](std::int64_t first, int count) GRIDWARP_INLINE {
    squares += dot_product(gradient + first, gradient + first, count);
  });
  Real sum = 0;
  change_columns<Real>(update.state, row, 0, 1, [&](Real* state) GRIDWARP_INLINE {
    sum = *state += squares / static_cast<Real>(columns);
  });
  return static_cast<Real>(update.lr) / (std::sqrt(sum) + static_cast<Real>(update.eps));
}

// Divides the gradient by the root of the state, once its squares are added to that.
template <class Real>
HWY_INLINE void step_state(Real* HWY_RESTRICT state, Real* HWY_RESTRICT gradient, int count,
                           Real eps) {
  for (int column = 0; column < count; ++column) {
    state[column] += gradient[column] * gradient[column];
    gradient[column] /= std::sqrt(state[column]) + eps;
  }
}

template <class Real>
HWY_INLINE void descend(Real* HWY_RESTRICT values, const Real* HWY_RESTRICT gradient, int count,
                        Real rate) {
  for (int column = 0; column < count; ++column) values[column] -= rate * gradient[column];
}

template <class Real>
void update_rows(const PoolJob<Real>& job, std::int64_t first, std::int64_t end, Real* gradient) {
  const Update update = *job.update;
  const std::int64_t columns = job.columns;
  const bool is_rowwise = update.optimizer == Optimizer::rowwise_adagrad;
  for (std::int64_t segment = first; segment < end; ++segment, gradient += columns) {
    const std::int64_t later = job.keys[std::min(segment + kLookahead, job.segments.count - 1)];
    prefetch_row(update.table, later, columns);
    if (update.optimizer != Optimizer::sgd)
      prefetch_row(update.state, later, is_rowwise ? 1 : columns);

    const std::int64_t row = job.keys[segment];
    const Real rate = is_rowwise ? step_rowwise_state(update, row, gradient, columns)
                                 : static_cast<Real>(update.lr);
    for_each_block(columns, [&](std::int64_t column, int count) GRIDWARP_INLINE {
      if (update.optimizer == Optimizer::adagrad) {
        change_columns<Real>(update.state, row, column, count, [&](Real* state) GRIDWARP_INLINE {
          step_state(state, gradient + column, count, static_cast<Real>(update.eps));
        });
      }
      change_columns<Real>(update.table, row, column, count, [&](Real* values) GRIDWARP_INLINE {
        descend(values, gradient + column, count, rate);
      });
    });
  }
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
