// The bags as segments of table rows, with padding left out.
#pragma once

#include <cstdint>

#include "core/element.h"
#include "cpu/bags/segments.h"
#include "cpu/scratch.h"

namespace gridwarp::cpu {

// Dense int64 indices and dense Real weights are used where they are, unless there is padding.
template <class Real>
class BagTerms {
 public:
  explicit BagTerms(const Pooling& pooling) : starts_(pooling.bags + 1) {
    for (std::int64_t bag = 0; bag <= pooling.bags; ++bag) starts_[bag] = pooling.start_of(bag);
    segments_ = {pooling.bags, starts_.data()};
    const bool drops = pooling.padding != kNoPadding;
    read_rows(pooling.indices, drops);
    if (pooling.weights) read_weights(*pooling.weights, drops);
    if (drops) drop(pooling.padding);
  }

  [[nodiscard]] const Segments<Real>& segments() const { return segments_; }

  // Forward, as yet with no target.
  [[nodiscard]] PoolJob<Real> job(const Pooling& pooling) const {
    const Reduction summing = pooling.mode == BagMode::mean ? Reduction::mean : Reduction::sum;
    constexpr std::int64_t kCachedBytes = 512 << 10;
    return {
        .reduction = pooling.mode == BagMode::max ? Reduction::max : summing,
        .segments = segments_,
        .columns = pooling.columns,
        .source = pooling.table,
        .is_cached = pooling.rows * pooling.columns * pooling.table.element_size <= kCachedBytes};
  }

 private:
  void read_rows(const Sequence& indices, bool needs_room) {
    const bool is_ready = indices.dtype == DType::int64 && indices.is_dense();
    if (needs_room || !is_ready) rows_ = Scratch<std::int64_t>(segments_.terms());
    segments_.rows = is_ready ? reinterpret_cast<const std::int64_t*>(indices.data) : rows_.data();
    if (is_ready) return;
    indices.for_each_integer(
        segments_.terms(),
        [rows = rows_.data()](std::int64_t at, std::int64_t row) { rows[at] = row; });
  }

  void read_weights(const Sequence& weights, bool needs_room) {
    const bool is_ready = weights.dtype == kDTypeOf<Real> && weights.is_dense();
    if (needs_room || !is_ready) weights_ = Scratch<Real>(segments_.terms());
    segments_.weights = is_ready ? reinterpret_cast<const Real*>(weights.data) : weights_.data();
    if (is_ready) return;
    visit_floating(weights.dtype, [&](auto type) {
      weights.for_each<decltype(type)>(segments_.terms(), [&](std::int64_t at, auto weight) {
        weights_[at] = widen<Real>(weight);
      });
    });
  }

  void drop(std::int64_t padding) {
    const Segments<Real> all = segments_;
    std::int64_t kept = 0;
    std::int64_t term = 0;
    for (std::int64_t bag = 1; bag <= all.count; ++bag) {
      for (const std::int64_t end = starts_[bag]; term < end; ++term) {
        const std::int64_t row = all.rows[term];
        rows_[kept] = row;
        if (all.weights != nullptr) weights_[kept] = all.weights[term];
        kept += row != padding ? 1 : 0;
      }
      starts_[bag] = kept;
    }
    segments_.rows = rows_.data();
    segments_.weights = weights_.data();
  }

  Scratch<std::int64_t> starts_;
  Scratch<std::int64_t> rows_;
  Scratch<Real> weights_;
  Segments<Real> segments_;
};

}  // namespace gridwarp::cpu
