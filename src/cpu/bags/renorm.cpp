#include <algorithm>
#include <cmath>

#include "cpu/bags/bag_terms.h"
#include "cpu/bags/pool.h"
#include "cpu/bags/sort.h"
#include "cpu/embedding_bag.h"

namespace gridwarp::cpu {
namespace {

template <class T>
double norm_of(const T* row, std::int64_t stride, std::int64_t columns, double p) {
  const auto fold = [&](double result, const auto& add) {
    for (std::int64_t column = 0; column < columns; ++column) {
      result = add(result, std::abs(widen<double>(row[column * stride])));
    }
    return result;
  };
  if (p == 2) return std::sqrt(fold(0, [](double sum, double size) { return sum + size * size; }));
  if (p == 1) return fold(0, [](double sum, double size) { return sum + size; });
  if (p == 0) return fold(0, [](double count, double size) { return count + (size != 0 ? 1 : 0); });
  if (std::isinf(p)) {
    return fold(p > 0 ? 0 : -p, [p](double best, double size) {
      return std::isnan(size) || (p > 0 ? size > best : size < best) ? size : best;
    });
  }
  return std::pow(fold(0, [p](double sum, double size) { return sum + std::pow(size, p); }), 1 / p);
}

template <class T>
void renorm_row(T* row, std::int64_t stride, std::int64_t columns, double max_norm, double p) {
  constexpr double kMargin = 1e-7;  // as in PyTorch
  const double norm = norm_of(row, stride, columns, p);
  if (!(norm > max_norm)) return;
  const double scale = max_norm / (norm + kMargin);
  for (std::int64_t column = 0; column < columns; ++column) {
    row[column * stride] = narrow<T>(widen<double>(row[column * stride]) * scale);
  }
}

}  // namespace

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
        renorm_row(reinterpret_cast<decltype(type)*>(table.at(sorted.row(index), 0)),
                   table.column_stride, pooling.columns, max_norm, norm_type);
      }
    });
  });
}

}  // namespace gridwarp::cpu
