#include <algorithm>

#include "core/renorm.h"
#include "cpu/bags/bag_terms.h"
#include "cpu/bags/pool.h"
#include "cpu/bags/sort.h"
#include "cpu/embedding_bag.h"

namespace gridwarp::cpu {

void renorm(const Pooling& pooling, double max_norm, double norm_type, const Threads& threads) {
  // The padding row is indexed like any other.
  Pooling indexed = pooling;
  indexed.padding = kNoPadding;
  indexed.weights.reset();
  const BagTerms<float> terms(indexed);
  const std::int64_t count = terms.segments().terms();
  const SortedRows sorted(terms.segments().rows, count, pooling.rows, threads);
  const Matrix& table = pooling.table;
  const std::int64_t task_terms = terms_per_task(pooling.columns);
  visit_floating(table.dtype, [&](auto type) {
    threads.parallel_for(divide_up(count, task_terms), [&](std::int64_t task, int /*worker*/) {
      for (auto index = task * task_terms; index < std::min((task + 1) * task_terms, count);
           ++index) {
        if (!sorted.starts_row(index)) continue;
        using T = decltype(type);
        const TableRow<T> row{reinterpret_cast<T*>(table.at(sorted.row(index), 0)),
                              table.column_stride, pooling.columns};
        row.renorm(max_norm, norm_type);
      }
    });
  });
}

}  // namespace gridwarp::cpu
