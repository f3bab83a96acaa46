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
  const BagTerms<float> terms(indexed, threads);
  const std::int64_t count = terms.segments().terms();
  const SortedRows sorted(terms.segments().rows, count, pooling.rows, threads);
  const Matrix& table = pooling.table;
  visit_floating(table.dtype, [&]<class T>(T /*type*/) {
    const auto renorm_rows = [&](std::int64_t first, std::int64_t end) {
      for (std::int64_t index = first; index < end; ++index) {
        if (!sorted.starts_row(index)) continue;
        const TableRow<T> row{reinterpret_cast<T*>(table.at(sorted.row(index), 0)),
                              table.column_stride, pooling.columns};
        row.renorm(max_norm, norm_type);
      }
    };
    for_each_chunk(count, threads, renorm_rows, terms_per_task(pooling.columns));
  });
}

}  // namespace gridwarp::cpu
