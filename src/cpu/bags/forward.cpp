#include "cpu/bags/bag_terms.h"
#include "cpu/bags/integers.h"
#include "cpu/bags/pool.h"
#include "cpu/embedding_bag.h"

namespace gridwarp::cpu {
namespace {

void write_offset2bag(const Pooling& pooling, const Sequence& target) {
  std::int64_t bag = -1;
  std::int64_t end = 0;
  const std::int64_t in_bags = pooling.start_of(pooling.bags);
  fill_integers(target, [&](std::int64_t at) -> std::int64_t {
    if (at >= in_bags) return -1;
    while (at == end) end = pooling.start_of(++bag + 1);
    return bag;
  });
}

template <class Real>
void pool_tables(const Pooling& pooling, std::span<const PooledTable> tables,
                 const PoolingOutputs& outputs, const Machine& machine) {
  const BagTerms<Real> terms(pooling, machine.threads);
  if (outputs.output || outputs.max_indices) {
    std::vector<PoolJob<Real>> jobs(tables.size());
    for (std::int64_t table = 0; table < std::ssize(tables); ++table) {
      jobs[table] = terms.job(tables, table);
      jobs[table].target =
          outputs.output.value_or(Matrix{}).from_column(tables[table].first_column);
    }
    const DenseIntegers winners(outputs.max_indices.value_or(Sequence{}));
    jobs[0].winners = winners.data();
    Pool<Real>(std::move(jobs), machine).run();
    winners.write_back();
  }
  if (outputs.offset2bag) write_offset2bag(pooling, *outputs.offset2bag);
  if (outputs.bag_size) {
    fill_integers(*outputs.bag_size,
                  [&](std::int64_t bag) { return terms.segments().size_of(bag); });
  }
}

}  // namespace

void embedding_bags(const Pooling& pooling, std::span<const PooledTable> tables,
                    const PoolingOutputs& outputs, const Machine& machine) {
  const bool is_float64 = tables[0].matrix.dtype == DType::float64;
  (is_float64 ? pool_tables<double> : pool_tables<float>)(pooling, tables, outputs, machine);
}

}  // namespace gridwarp::cpu
