// The transpose of one table's bags: for each row that is used, the bags that use it, in order.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/bags/chunks.h"
#include "cpu/bags/segments.h"
#include "cpu/bags/sort.h"
#include "cpu/scratch.h"

namespace gridwarp::cpu {

template <class Real>
class RowTerms {
 public:
  RowTerms() = default;
  RowTerms(const Segments<Real>& bags, BagMode mode, std::int64_t rows, const Threads& threads) {
    const SortedRows sorted(bags.rows + bags.first_term(), bags.terms(), rows, threads);
    read_terms(bags, mode, sorted, threads);
    find_segments(sorted, bags.terms(), rows, threads);
  }

  [[nodiscard]] Segments<Real> segments() const {
    return {count_, starts_.data(), bags_.data(), weights_.data()};
  }

  // The table row of each segment.
  [[nodiscard]] const std::int64_t* keys() const { return keys_.data(); }

 private:
  // Finds the bag and the weight of each term, in sorted order.
  void read_terms(const Segments<Real>& bags, BagMode mode, const SortedRows& sorted,
                  const Threads& threads) {
    const std::int64_t terms = bags.terms();
    const std::int64_t base = bags.first_term();
    const Scratch<std::int64_t> bag_at(terms);
    for_each_chunk(terms, threads, [&](std::int64_t first, std::int64_t end) {
      bags.for_each_stretch(base + first, base + end, [&](auto bag, auto start, auto stop) {
        std::fill_n(&bag_at[start - base], stop - start, bag);
      });
    });

    const auto weight_of = [&](std::int64_t index) -> Real {
      const std::int64_t bag = bags_[index];
      if (mode == BagMode::max) {
        // A row wins once, however often its bag names it.
        return sorted.starts_row(index) || bag != bag_at[sorted.position(index - 1)] ? 1 : 0;
      }
      const Real weight = bags.weights != nullptr ? bags.weights[base + sorted.position(index)] : 1;
      return mode == BagMode::mean ? weight * (1 / static_cast<Real>(bags.size_of(bag))) : weight;
    };
    bags_ = Scratch<std::int64_t>(terms);
    if (mode != BagMode::sum || bags.weights != nullptr) weights_ = Scratch<Real>(terms);
    for_each_chunk(terms, threads, [&](std::int64_t first, std::int64_t end) {
      for (auto index = first; index < end; ++index) bags_[index] = bag_at[sorted.position(index)];
      if (weights_.data() == nullptr) return;
      for (auto index = first; index < end; ++index) weights_[index] = weight_of(index);
    });
  }

  void find_segments(const SortedRows& sorted, std::int64_t terms, std::int64_t rows,
                     const Threads& threads) {
    const std::int64_t most = std::min(rows, terms);
    starts_ = Scratch<std::int64_t>(most + 1);
    keys_ = Scratch<std::int64_t>(most);
    const auto count_in = [&](std::int64_t index, std::int64_t end) {
      std::int64_t count = 0;
      for (; index < end; ++index) count += sorted.starts_row(index) ? 1 : 0;
      return count;
    };
    // To save a branch, every term writes the next segment, until one that starts it moves on. At
    // the end of a chunk that would write into the next one.
    const auto copy = [&](std::int64_t index, std::int64_t end, std::int64_t segment) {
      while (end > index && !sorted.starts_row(end - 1)) --end;
      for (; index < end; ++index) {
        starts_[segment] = index;
        keys_[segment] = sorted.row(index);
        segment += sorted.starts_row(index) ? 1 : 0;
      }
      return segment;
    };
    count_ = compact(terms, threads, count_in, copy);
    starts_[count_] = terms;
  }

  std::int64_t count_ = 0;
  Scratch<std::int64_t> starts_;
  Scratch<std::int64_t> keys_;
  Scratch<std::int64_t> bags_;
  Scratch<Real> weights_;
};

}  // namespace gridwarp::cpu
