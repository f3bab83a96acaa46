#include "core/renorm.h"

#include "gpu/bags/inspect.h"
#include "gpu/float_pair.h"
#include "gpu/operators.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

// The sort gives each row one thread, however often it is named.
template <class T>
struct Renorm {
  using Real = RealFor<T>;

  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    if (!sorted.starts_row(thread.overall())) return;
    const TableRow<T, Real, WideFor<Real>> row{
        element_of<T>(table, sorted.row(thread.overall()), 0), table.column_stride, columns};
    row.renorm(max_norm, norm_type);
  }

  SortedRows sorted;
  Matrix table;
  std::int64_t columns;
  Real max_norm;
  Real norm_type;
};

}  // namespace

void renorm(Queue& queue, const Pooling& pooling, double max_norm, double norm_type,
            std::uint32_t* fault) {
  // The padding row is indexed like any other.
  Pooling indexed = pooling;
  indexed.padding = kNoPadding;
  SortedRows sorted;
  inspect_indices(queue, indexed, {.sorted = &sorted}, fault);
  if (pooling.columns == 0) return;
  visit_floating(pooling.table.dtype, [&](auto type) {
    using Real = RealFor<decltype(type)>;
    queue.launch_over(Renorm<decltype(type)>{sorted, pooling.table, pooling.columns,
                                             narrow<Real>(max_norm), narrow<Real>(norm_type)},
                      sorted.length);
  });
}

}  // namespace gridwarp::GRIDWARP_GPU
