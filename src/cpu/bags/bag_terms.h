// The bags as segments of table rows, with padding left out.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/element.h"
#include "cpu/bags/chunks.h"
#include "cpu/bags/segments.h"
#include "cpu/embedding_bag.h"
#include "cpu/scratch.h"

namespace gridwarp::cpu {

// Dense int64 indices and dense Real weights are used where they are, unless there is padding.
template <class Real>
class BagTerms {
 public:
  BagTerms(const Pooling& pooling, const Threads& threads)
      : mode_(pooling.mode), starts_(pooling.bags + 1) {
    segments_ = {pooling.bags, starts_.data()};
    read_starts(pooling, threads);
    read_rows(pooling.indices, threads);
    if (pooling.weights) read_weights(*pooling.weights, threads);
    if (pooling.padding != kNoPadding) drop(pooling.padding, threads);
  }

  [[nodiscard]] const Segments<Real>& segments() const { return segments_; }

  // The forward of one of the tables, as yet with no target.
  [[nodiscard]] PoolJob<Real> job(std::span<const PooledTable> tables, std::int64_t index) const {
    constexpr std::int64_t kCachedBytes = 512 << 10;
    const PooledTable& table = tables[index];
    const Reduction summing = mode_ == BagMode::mean ? Reduction::mean : Reduction::sum;
    Segments<Real> own = segments_;
    own.count /= std::ssize(tables);
    own.starts += index * own.count;
    return {.reduction = mode_ == BagMode::max ? Reduction::max : summing,
            .segments = own,
            .columns = table.columns,
            .source = table.matrix,
            .bits = table.bits,
            .is_cached = table.rows * table.columns * table.matrix.element_size <= kCachedBytes};
  }

 private:
  static void copy_integers(const Sequence& from, std::int64_t count, std::int64_t* to,
                            const Threads& threads) {
    for_each_chunk(count, threads, [&](std::int64_t first, std::int64_t end) {
      from.for_each_integer(
          end, [to](std::int64_t at, std::int64_t value) { to[at] = value; }, first);
    });
  }

  void read_starts(const Pooling& pooling, const Threads& threads) {
    starts_[pooling.bags] = pooling.start_of(pooling.bags);
    if (pooling.offsets) {
      copy_integers(*pooling.offsets, pooling.bags, starts_.data(), threads);
      return;
    }
    const std::int64_t length = pooling.start_of(1);
    for (std::int64_t bag = 0; bag < pooling.bags; ++bag) starts_[bag] = bag * length;
  }

  void read_rows(const Sequence& indices, const Threads& threads) {
    if (indices.dtype == DType::int64 && indices.is_dense()) {
      segments_.rows = reinterpret_cast<const std::int64_t*>(indices.data);
      return;
    }
    rows_ = Scratch<std::int64_t>(segments_.terms());
    copy_integers(indices, segments_.terms(), rows_.data(), threads);
    segments_.rows = rows_.data();
  }

  void read_weights(const Sequence& weights, const Threads& threads) {
    if (weights.dtype == kDTypeOf<Real> && weights.is_dense()) {
      segments_.weights = reinterpret_cast<const Real*>(weights.data);
      return;
    }
    weights_ = Scratch<Real>(segments_.terms());
    segments_.weights = weights_.data();
    for_each_chunk(segments_.terms(), threads, [&](std::int64_t first, std::int64_t end) {
      visit_floating(weights.dtype, [&, to = weights_.data()](auto type) {
        weights.for_each<decltype(type)>(
            end, [to](std::int64_t at, auto weight) { to[at] = widen<Real>(weight); }, first);
      });
    });
  }

  void drop(std::int64_t padding, const Threads& threads) {
    const Segments<Real> all = segments_;
    Scratch<std::int64_t> starts(all.count + 1);
    Scratch<std::int64_t> rows(all.terms());
    Scratch<Real> weights;
    if (all.weights != nullptr) weights = Scratch<Real>(all.terms());

    const auto count_in = [&](std::int64_t first, std::int64_t end) {
      return end - first - std::count(all.rows + first, all.rows + end, padding);
    };
    const auto copy = [&, padding](std::int64_t term, std::int64_t end, std::int64_t kept) {
      // To save a branch, padding is copied too, and then overwritten. At the end of a chunk that
      // would write into the next one.
      std::int64_t kept_end = end;
      while (kept_end > term && all.rows[kept_end - 1] == padding) --kept_end;
      const auto copy_until = [&](std::int64_t stop) {
        for (stop = std::min(stop, kept_end); term < stop; ++term) {
          const std::int64_t row = all.rows[term];
          rows[kept] = row;
          if (all.weights != nullptr) weights[kept] = all.weights[term];
          kept += row != padding ? 1 : 0;
        }
      };
      for (auto bag = std::lower_bound(all.starts, all.starts + all.count, term) - all.starts;
           all.starts[bag] < end; ++bag) {
        copy_until(all.starts[bag]);
        starts[bag] = kept;
      }
      copy_until(end);
      return kept;
    };
    const std::int64_t kept = compact(all.terms(), threads, count_in, copy);
    for (std::int64_t bag = all.count; bag >= 0 && all.starts[bag] == all.terms(); --bag)
      starts[bag] = kept;

    segments_ = {all.count, starts.data(), rows.data(), weights.data()};
    starts_ = std::move(starts);
    rows_ = std::move(rows);
    weights_ = std::move(weights);
  }

  BagMode mode_;
  Scratch<std::int64_t> starts_;
  Scratch<std::int64_t> rows_;
  Scratch<Real> weights_;
  Segments<Real> segments_;
};

}  // namespace gridwarp::cpu
