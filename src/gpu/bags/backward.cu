// The indices are sorted by row, and each row's terms are summed in order. So it is deterministic
// whether or not that is asked for.
#include "gpu/bags/forward.h"
#include "gpu/bags/inspect.h"
#include "gpu/bags/reduce.h"
#include "gpu/bags/sum.h"
#include "gpu/operators.h"
#include "gpu/sampling/elementwise.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

// Looks up once, for all columns, which row of grad_output each sorted index adds, and its factor.
template <class Real>
struct FindTerms {
  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    const std::int64_t at = thread.overall();
    if (at >= sorted.length || sorted.row(at) == sorted.rows) return;
    const std::int64_t position = sorted.position(at);
    const std::int64_t bag = bag_of[position];
    // A row that a bag names twice has won only once.
    const bool is_repeat =
        mode == BagMode::max && !sorted.starts_row(at) && bag_of[sorted.position(at - 1)] == bag;
    const Real weight = bags.weights.exists() ? bags.weights.real<Real>(position) : 1;
    terms[at] = {is_repeat ? kNone : bag,
                 mode == BagMode::mean ? weight / static_cast<Real>(bags.size_of(bag)) : weight};
  }

  BagList bags;
  SortedRows sorted;
  const std::int64_t* bag_of;
  BagMode mode;
  Term<Real>* terms;
};

// A segment is the terms of one row of the table. In max mode, a term counts only in the columns
// that its row has won.
template <class Real, bool kIsMax>
struct RowSegments {
  static constexpr bool kHasLosers = kIsMax;

  GRIDWARP_DEVICE void prepare(const Thread& /*thread*/, std::int64_t /*threads*/) const {}

  [[nodiscard]] GRIDWARP_DEVICE Segment find(std::int64_t run) const {
    if (run >= *runs.count) return no_segment();
    return {runs.starts[run], runs.starts[run + 1], run};
  }

  [[nodiscard]] GRIDWARP_DEVICE std::int64_t owner_of(std::int64_t first, std::int64_t last) const {
    return sorted.row(first) == sorted.row(last) && sorted.row(first) < sorted.rows ? 0 : kNone;
  }

  [[nodiscard]] GRIDWARP_DEVICE Term<Real> term(std::int64_t at, const Segment& /*segment*/,
                                                bool /*is_first_group*/) const {
    return terms[at];
  }

  [[nodiscard]] GRIDWARP_DEVICE bool has_lost(std::int64_t at, std::int64_t flat_index) const {
    return winners.integer(flat_index) != sorted.row(at);
  }

  [[nodiscard]] GRIDWARP_DEVICE std::int64_t target_of(const Segment& segment) const {
    return is_sparse ? segment.owner : sorted.row(segment.first);
  }

  GRIDWARP_DEVICE void note_size(const Segment& /*segment*/, std::int64_t /*size*/) const {}

  std::int64_t count;  // at least as many as there are runs
  SortedRows sorted;
  RowRuns runs;
  const Term<Real>* terms;
  List winners;
  bool is_sparse;
};

// The gradient of the per-sample weights: a row of the table times a row of grad_output.
template <class T>
struct DotRows {
  using Real = RealFor<T>;

  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    const std::int64_t position = lanes.row(thread);
    const std::int64_t bag = position < bags.length ? bag_of[position] : kNone;
    const std::int64_t row = bag == kNone ? kNone : bags.row_of(position);
    Real sum = 0;
    for (std::int64_t column = lanes.lane(thread); row != kNone && column < columns;
         column += lanes.count()) {
      sum = std::fma(to_real<Real>(*element_of<T>(table, row, column)),
                     to_real<Real>(*element_of<T>(upstream, bag, column)), sum);
    }
    sum = sum_over_team(sum, thread.index, lanes.count());
    if (position >= bags.length || lanes.lane(thread) != 0) return;
    gradient.set_real(position,
                      is_mean && row != kNone ? sum / static_cast<Real>(bags.size_of(bag)) : sum);
  }

  BagList bags;
  const std::int64_t* bag_of;
  RowLanes lanes;
  Matrix table;
  Matrix upstream;
  List gradient;
  std::int64_t columns;
  bool is_mean;
};

}  // namespace

void pool_backward(Queue& queue, const Pooling& pooling, const Matrix& grad_output,
                   const std::optional<Sequence>& max_indices, const PoolingGradients& gradients,
                   std::uint32_t* fault) {
  const bool is_mean = pooling.mode == BagMode::mean;
  const bool is_max = pooling.mode == BagMode::max;
  const bool needs_table = gradients.table || gradients.sparse_table;
  const std::int64_t columns = pooling.columns;
  auto* const bag_of = queue.take<std::int64_t>(pooling.indices.size);
  SortedRows sorted;
  const BagList bags =
      inspect_indices(queue, pooling, {bag_of, is_mean, needs_table ? &sorted : nullptr}, fault);

  if (gradients.weights) {
    const RowLanes lanes(columns, kLargestTeam);
    visit_floating(pooling.table.dtype, [&](auto type) {
      queue.launch_over(DotRows<decltype(type)>{bags, bag_of, lanes, pooling.table, grad_output,
                                                List(gradients.weights), columns, is_mean},
                        bags.length * lanes.count());
    });
  }
  if (!needs_table) return;

  List winners(max_indices);
  if (is_max && !max_indices) {
    winners = List(queue.take<std::int64_t>(pooling.bags * columns));
    find_winners(queue, pooling, winners);
  }
  const SparseGradient sparse = gradients.table ? SparseGradient{} : gradients.sparse_table(0);
  const Matrix target = gradients.table.value_or(sparse.values);
  if (gradients.table) clear(queue, strided_rows(target, columns, pooling.rows));
  const RowRuns runs = find_runs(queue, sorted, List(sparse.rows), List(sparse.used));
  const std::int64_t most_runs = std::min(bags.length, pooling.rows);
  const Reduction job{grad_output, target, columns, bags.length, /*may_be_skewed=*/true};
  visit_floating(pooling.table.dtype, [&](auto type) {
    using T = decltype(type);
    using Real = RealFor<T>;
    auto* const terms = queue.take<Term<Real>>(bags.length);
    queue.launch_over(FindTerms<Real>{bags, sorted, bag_of, pooling.mode, terms}, bags.length);
    const auto sum = [&](auto has_losers) {
      const RowSegments<Real, decltype(has_losers)::value> segments{
          most_runs, sorted, runs, terms, winners, !gradients.table};
      reduce<Sum, T>(queue, job, segments, SumOptions{pooling.scale_grad_by_freq});
    };
    is_max ? sum(std::true_type{}) : sum(std::false_type{});
  });
}

}  // namespace gridwarp::GRIDWARP_GPU
