// The transpose of the bags: for each row of the table, the bags that use it, in their order.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/bags/segments.h"
#include "cpu/bags/sort.h"
#include "cpu/scratch.h"

namespace gridwarp::cpu {

template <class Real>
class RowTerms {
 public:
  // With `every_row` there is a segment for each row of the table, and else for each that is used.
  RowTerms(const Pooling& pooling, const Segments<Real>& bags, bool every_row,
           const Threads& threads) {
    const std::int64_t terms = bags.terms();
    const SortedRows sorted(bags.rows, terms, pooling.rows, threads);
    const std::int64_t most_segments = every_row ? pooling.rows : std::min(pooling.rows, terms);
    starts_ = Scratch<std::int64_t>(most_segments + 1);
    if (!every_row) keys_ = Scratch<std::int64_t>(most_segments);
    read_terms(pooling, bags, sorted, threads);

    std::int64_t count = 0;
    std::int64_t kept = 0;
    for (std::int64_t index = 0; index < terms; ++index) {
      const bool starts_row = sorted.starts_row(index);
      if (starts_row && every_row) {
        for (const std::int64_t row = sorted.row(index); count <= row;) starts_[count++] = kept;
      } else if (starts_row) {
        keys_[count] = sorted.row(index);
        starts_[count++] = kept;
      }
      if (pooling.mode != BagMode::max) {
        ++kept;
      } else if (starts_row || bags_[index] != bags_[kept - 1]) {
        bags_[kept++] = bags_[index];  // a row wins once, however often its bag names it
      }
    }
    while (every_row && count < pooling.rows) starts_[count++] = kept;
    starts_[count] = kept;
    segments_ = {count, starts_.data(), bags_.data(), weights_.data()};
  }

  [[nodiscard]] const Segments<Real>& segments() const { return segments_; }

  // The table row of each segment, or null with `every_row`.
  [[nodiscard]] const std::int64_t* keys() const { return keys_.data(); }

 private:
  // Finds the bag and the weight of each term, in sorted order.
  void read_terms(const Pooling& pooling, const Segments<Real>& bags, const SortedRows& sorted,
                  const Threads& threads) {
    constexpr std::int64_t kTaskTerms = 8 << 10;
    const std::int64_t terms = bags.terms();
    const bool is_mean = pooling.mode == BagMode::mean;
    const Scratch<std::int64_t> bag_at(terms);
    const Scratch<Real> share(is_mean ? bags.count : 0);
    for (std::int64_t bag = 0; bag < bags.count; ++bag) {
      std::fill(bag_at.data() + bags.starts[bag], bag_at.data() + bags.starts[bag + 1], bag);
      if (is_mean) share[bag] = 1 / static_cast<Real>(std::max<std::int64_t>(bags.size_of(bag), 1));
    }
    bags_ = Scratch<std::int64_t>(terms);
    if (is_mean || bags.weights != nullptr) weights_ = Scratch<Real>(terms);
    threads.parallel_for(divide_up(terms, kTaskTerms), [&](std::int64_t task, int /*worker*/) {
      const std::int64_t end = std::min((task + 1) * kTaskTerms, terms);
      for (std::int64_t index = task * kTaskTerms; index < end; ++index) {
        const std::int64_t position = sorted.position(index);
        bags_[index] = bag_at[position];
        if (weights_.data() == nullptr) continue;
        weights_[index] = (bags.weights != nullptr ? bags.weights[position] : 1) *
                          (is_mean ? share[bags_[index]] : 1);
      }
    });
  }

  Scratch<std::int64_t> starts_;
  Scratch<std::int64_t> keys_;
  Scratch<std::int64_t> bags_;
  Scratch<Real> weights_;
  Segments<Real> segments_;
};

}  // namespace gridwarp::cpu
