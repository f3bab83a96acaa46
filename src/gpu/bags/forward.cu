#include "gpu/bags/pool.h"
#include "gpu/bags/survey.h"
#include "gpu/operators.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

template <class Real>
struct BagSegments {
  [[nodiscard]] GRIDWARP_PORTABLE std::int64_t count() const { return bags.count; }

  [[nodiscard]] GRIDWARP_DEVICE Segment find(std::int64_t bag) const {
    return {bags.start_of(bag), bags.start_of(bag + 1), bag,
            is_mean ? greater<std::int64_t>(bags.size_of(bag), 1) : 1};
  }

  [[nodiscard]] GRIDWARP_DEVICE bool holds(std::int64_t first, std::int64_t last) const {
    const std::int64_t bag = bags.bag_of(first);
    return bag != kNone && last < bags.start_of(bag + 1);
  }

  [[nodiscard]] GRIDWARP_DEVICE Term<Real> term(std::int64_t at, std::int64_t /*column*/) const {
    const std::int64_t row = bags.row_of(at);
    return {row, row == kNone || !bags.weights.exists() ? 1 : bags.weights.real<Real>(at)};
  }

  BagList bags;
  bool is_mean;
};

// A piece stands for two rows: its first, which a bag may start from even if it is NaN, and the
// first of its greatest.
template <class T>
struct FindMaxima {
  using Real = RealFor<T>;

  struct Piece {
    std::int64_t first;
    std::int64_t greatest;
  };

  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    const Segment segment = pieces.find(segments, of_pieces, lanes.row(thread));
    if (segment.target == kNone) return;
    for (std::int64_t column = lanes.lane(thread); column < columns; column += lanes.count()) {
      Piece found{kNone, kNone};
      Real best = 0;
      const auto offer = [&](std::int64_t row) GRIDWARP_INLINE_LAMBDA {
        // Under bad offsets, a piece may never have been written.
        if (row < 0 || row >= segments.bags.rows) return;
        const Real value = to_real<Real>(*element_of<T>(table, row, column));
        if (found.first == kNone) found.first = row;
        if (found.greatest == kNone ? !(of_pieces && std::isnan(value)) : value > best) {
          found.greatest = row;
          best = value;
        }
      };
      pieces.go_through(
          segment, !of_pieces,
          [&](std::int64_t first, std::int64_t end) GRIDWARP_INLINE_LAMBDA {
            for (; first < end; ++first) offer(segments.bags.row_of(first));
          },
          [&](std::int64_t piece) GRIDWARP_INLINE_LAMBDA {
            offer(partial[piece * columns + column].first);
            offer(partial[piece * columns + column].greatest);
          });
      const std::int64_t at = segment.target * columns + column;
      if (of_pieces) {
        partial[at] = found;
        continue;
      }
      if (maxima.data != nullptr)
        *element_of<T>(maxima, segment.target, column) = from_real<T>(best);
      if (winners.exists()) winners.set_integer(at, greater<std::int64_t>(found.greatest, 0));
    }
  }

  BagSegments<Real> segments;
  Pieces pieces;
  RowLanes lanes;
  Matrix table;
  Matrix maxima;
  List winners;
  std::int64_t columns;
  Piece* partial;
  bool of_pieces;
};

struct WriteSizes {
  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    if (thread.overall() < bags.count)
      sizes.set_integer(thread.overall(), bags.size_of(thread.overall()));
  }

  BagList bags;
  List sizes;
};

}  // namespace

void find_maxima(Queue& queue, const Pooling& pooling, const BagList& bags, const Matrix& maxima,
                 const List& winners) {
  if (pooling.columns == 0) return;
  const Pieces pieces(bags.length);
  visit_floating(pooling.table.dtype, [&](auto type) {
    using Kernel = FindMaxima<decltype(type)>;
    auto* const partial = queue.take<typename Kernel::Piece>(pieces.count * pooling.columns);
    launch_both_stages(queue, Kernel{{bags, false},
                                     pieces,
                                     RowLanes(pooling.columns),
                                     pooling.table,
                                     maxima,
                                     winners,
                                     pooling.columns,
                                     partial,
                                     true});
  });
}

void pool(Queue& queue, const Pooling& pooling, const PoolingOutputs& outputs,
          std::uint32_t* fault) {
  const bool is_mean = pooling.mode == BagMode::mean;
  const BagList bags = survey(
      queue, pooling, {is_mean || outputs.bag_size.has_value(), List(outputs.offset2bag)}, fault);
  if (outputs.bag_size) queue.launch_over(WriteSizes{bags, List(outputs.bag_size)}, bags.count);
  if (pooling.mode == BagMode::max) {
    find_maxima(queue, pooling, bags, outputs.output.value_or(Matrix{}), List(outputs.max_indices));
  } else if (outputs.output) {
    visit_floating(pooling.table.dtype, [&](auto type) {
      using T = decltype(type);
      sum_rows<T>(queue, BagSegments<RealFor<T>>{bags, is_mean}, bags.length, pooling.table,
                  *outputs.output, pooling.columns);
    });
  }
}

}  // namespace gridwarp::GRIDWARP_GPU
