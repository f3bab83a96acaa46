#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "cpu/scratch.h"
#include "cpu/threads.h"

namespace gridwarp::cpu {

// A stable sort of elements by their bins. There is only one such order, so the chunks into which
// the elements are cut may follow the number of threads.
class CountingSort {
 public:
  CountingSort(int chunks, std::int64_t bins)
      : chunks_(chunks), bins_(bins), ranks_(chunks * bins) {}

  [[nodiscard]] int chunks() const { return chunks_; }

  // for_each_in(chunk, visit) calls visit(bin, element) for each element of a chunk, in order.
  // put(element, rank) takes each element and its index in the sorted order.
  template <class ForEachIn, class Put>
  void run(const Threads& threads, const ForEachIn& for_each_in, const Put& put) {
    threads.parallel_for(chunks_, [&](std::int64_t chunk, int /*worker*/) {
      std::int64_t* const counts = &ranks_[chunk * bins_];
      std::fill_n(counts, bins_, 0);
      for_each_in(static_cast<int>(chunk),
                  [counts](auto bin, const auto& /*element*/) { ++counts[bin]; });
    });
    std::int64_t rank = 0;
    for (std::int64_t bin = 0; bin < bins_; ++bin) {
      for (int chunk = 0; chunk < chunks_; ++chunk)
        rank += std::exchange(ranks_[chunk * bins_ + bin], rank);
    }
    threads.parallel_for(chunks_, [&](std::int64_t chunk, int /*worker*/) {
      for_each_in(static_cast<int>(chunk),
                  [next = &ranks_[chunk * bins_], put](auto bin, const auto& element) {
                    put(element, next[bin]++);
                  });
    });
  }

  // The rank of a bin's first element, once run() is done. There is a start after the last bin too.
  [[nodiscard]] std::int64_t start_of(std::int64_t bin) const {
    return bin == 0 ? 0 : ranks_[(chunks_ - 1) * bins_ + bin - 1];
  }

 private:
  int chunks_;
  std::int64_t bins_;
  Scratch<std::int64_t> ranks_;  // for each chunk and bin, that of its next element
};

}  // namespace gridwarp::cpu
