// The gradient of per-sample weights: products of table rows with one upstream row.
#pragma once

#include "cpu/kernels/bag_decoders-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real, class T>
HWY_INLINE Real dot_product(const T* row, const Real* upstream, int count) {
  const Full<Real> tag;
  auto sums = hn::Zero(tag);
  int column = 0;
  for (; column + kLanes<Real> <= count; column += kLanes<Real>) {
    sums = hn::MulAdd(load_widened(tag, row + column), load(upstream + column), sums);
  }
  Real sum = hn::GetLane(hn::SumOfLanes(tag, sums));
  for (; column < count; ++column) sum += widen<Real>(row[column]) * upstream[column];
  return sum;
}

template <class Real>
void dot_terms(const PoolJob<Real>& job, const Matrix& grad_output, std::int64_t bag,
               std::int64_t first, std::int64_t end, Real* products) {
  const Matrix& table = job.source;
  const std::int64_t* const rows = job.segments.rows;
  const std::int64_t last = job.segments.end_term() - 1;
  std::fill(products + first, products + end, 0);
  for_each_block(job.columns, [&](std::int64_t column, int count) {
    alignas(kCacheLine) Real upstream[kBlockColumns];
    move_columns<Flow::to_rows>(grad_output, bag, column, upstream, count);
    if (table.column_stride != 1 || job.bits != 0) {
      for (std::int64_t term = first; term < end; ++term) {
        alignas(kCacheLine) Real copy[kBlockColumns];
        read_columns(job, rows[term], column, copy, count);
        products[term] += dot_product(copy, upstream, count);
      }
      return;
    }
    visit_table_type<Real>(table.dtype, [&](auto type) {
      using T = decltype(type);
      const std::int64_t bytes = count * sizeof(T);
      for (std::int64_t term = first; term < end; ++term) {
        prefetch_bytes(table.at(rows[std::min(term + kLookahead, last)], column), bytes);
        products[term] +=
            dot_product(reinterpret_cast<const T*>(table.at(rows[term], column)), upstream, count);
      }
    });
  });
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
