// The indices are sorted by row, and each row's terms are summed in order. So it is deterministic
// whether or not that is asked for.
#include "gpu/bags/pool.h"
#include "gpu/bags/survey.h"
#include "gpu/operators.h"
#include "gpu/sampling/walk.h"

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

// A segment is known by the place of its first term among the sorted ones.
template <class Real>
struct RowSegments {
  [[nodiscard]] GRIDWARP_PORTABLE std::int64_t count() const { return sorted.length; }

  [[nodiscard]] GRIDWARP_DEVICE Segment find(std::int64_t first) const {
    if (!sorted.starts_row(first)) return {};
    const std::int64_t row = sorted.row(first);
    const auto is_same = [&](std::int64_t at) { return sorted.row(at) == row; };
    // Most rows are rare, so the search starts near.
    std::int64_t reach = 1;
    while (first + reach < sorted.length && is_same(first + reach)) reach *= 2;
    const std::int64_t end =
        first_not(first + reach / 2 + 1, lesser(first + reach, sorted.length), is_same);
    return {first, end, slots == nullptr ? row : slots[first], by_frequency ? end - first : 1};
  }

  [[nodiscard]] GRIDWARP_DEVICE bool holds(std::int64_t first, std::int64_t last) const {
    return sorted.row(first) == sorted.row(last) && sorted.row(first) < sorted.rows;
  }

  [[nodiscard]] GRIDWARP_DEVICE Term<Real> term(std::int64_t at, std::int64_t column) const {
    const Term<Real> found = terms[at];
    const bool has_lost = winners.exists() && found.row != kNone &&
                          winners.integer(found.row * columns + column) != sorted.row(at);
    return {has_lost ? kNone : found.row, found.factor};
  }

  SortedRows sorted;
  const Term<Real>* terms;
  const std::int64_t* slots;  // the row of a sparse result, at the first term of each segment
  List winners;
  std::int64_t columns;
  bool by_frequency;
};

// Numbers the rows that are used, with a thread for each piece: first it counts its rows, and then
// it numbers them from the total of the pieces before.
struct NumberRows {
  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    const std::int64_t piece = thread.overall();
    if (piece > pieces.count) return;
    std::int64_t slot = 0;
    for (std::int64_t before = 0; is_counted && before < piece; ++before) slot += counts[before];
    for (std::int64_t at = pieces.start_of(piece); at < pieces.start_of(piece + 1); ++at) {
      if (!sorted.starts_row(at)) continue;
      if (is_counted) {
        slots[at] = slot;
        rows.set_integer(slot, sorted.row(at));
      }
      ++slot;
    }
    if (!is_counted) counts[piece] = slot;
    if (is_counted && piece == pieces.count && used.exists()) used.set_integer(0, slot);
  }

  SortedRows sorted;
  Pieces pieces;
  std::int64_t* counts;
  std::int64_t* slots;
  List rows;
  List used;
  bool is_counted;
};

const std::int64_t* number_rows(Queue& queue, const SortedRows& sorted,
                                const SparseGradient& sparse) {
  const Pieces pieces(sorted.length);
  NumberRows kernel{sorted,
                    pieces,
                    queue.take<std::int64_t>(pieces.count + 1),
                    queue.take<std::int64_t>(sorted.length),
                    List(sparse.rows),
                    List(sparse.used),
                    false};
  queue.launch_over(kernel, pieces.count + 1);
  kernel.is_counted = true;
  queue.launch_over(kernel, pieces.count + 1);
  return kernel.slots;
}

// The gradient of the per-sample weights: a row of the table times a row of grad_output.
template <class T>
struct DotRows {
  using Real = RealFor<T>;

  struct Shared {
    Real sums[kBlockThreads];
  };

  GRIDWARP_DEVICE void operator()(const Thread& thread, Shared& shared) const {
    const std::int64_t position = lanes.row(thread);
    const std::int64_t bag = position < bags.length ? bag_of[position] : kNone;
    const std::int64_t row = bag == kNone ? kNone : bags.row_of(position);
    Real sum = 0;
    for (std::int64_t column = lanes.lane(thread); row != kNone && column < columns;
         column += lanes.count()) {
      sum = std::fma(to_real<Real>(*element_of<T>(table, row, column)),
                     to_real<Real>(*element_of<T>(upstream, bag, column)), sum);
    }
    shared.sums[thread.index] = sum;
    __syncthreads();
    if (position >= bags.length || lanes.lane(thread) != 0) return;
    for (int lane = 1; lane < lanes.count(); ++lane) sum += shared.sums[thread.index + lane];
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
      survey(queue, pooling, {is_mean, List(bag_of), needs_table ? &sorted : nullptr}, fault);

  if (gradients.weights) {
    const RowLanes lanes(columns, 32);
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
    find_maxima(queue, pooling, bags, {}, winners);
  }
  const std::int64_t* slots = nullptr;
  Matrix target = gradients.table.value_or(Matrix{});
  if (gradients.table) {
    clear(queue, {target.data,
                  target.dtype,
                  {columns, pooling.rows, 1, 1, 1},
                  {target.column_stride, target.row_stride}});
  } else {
    const SparseGradient sparse = gradients.sparse_table(0);
    slots = number_rows(queue, sorted, sparse);
    target = sparse.values;
  }
  visit_floating(pooling.table.dtype, [&](auto type) {
    using Real = RealFor<decltype(type)>;
    auto* const terms = queue.take<Term<Real>>(bags.length);
    queue.launch_over(FindTerms<Real>{bags, sorted, bag_of, pooling.mode, terms}, bags.length);
    const RowSegments<Real> segments{sorted,  terms,   slots,
                                     winners, columns, pooling.scale_grad_by_freq};
    sum_rows<decltype(type)>(queue, segments, bags.length, grad_output, target, columns, is_max);
  });
}

}  // namespace gridwarp::GRIDWARP_GPU
