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
void forward(const Pooling& pooling, const PoolingOutputs& outputs, const Machine& machine) {
  const BagTerms<Real> terms(pooling);
  if (outputs.output || outputs.max_indices) {
    PoolJob<Real> job = terms.job(pooling);
    job.target = outputs.output.value_or(Matrix{});
    std::optional<DenseIntegers> winners;
    if (outputs.max_indices) job.winners = winners.emplace(*outputs.max_indices).data();
    Pool<Real>(job, machine).run();
    if (winners) winners->write_back();
  }
  if (outputs.offset2bag) write_offset2bag(pooling, *outputs.offset2bag);
  if (outputs.bag_size) {
    fill_integers(*outputs.bag_size,
                  [&](std::int64_t bag) { return terms.segments().size_of(bag); });
  }
}

}  // namespace

void embedding_bag(const Pooling& pooling, const PoolingOutputs& outputs, const Machine& machine) {
  (pooling.table.dtype == DType::float64 ? forward<double> : forward<float>)(pooling, outputs,
                                                                             machine);
}

}  // namespace gridwarp::cpu
