#pragma once

#include <cstdint>

#include "cpu/scratch.h"
#include "cpu/threads.h"

namespace gridwarp::cpu {

// A list of table rows in increasing order, equal ones in the order that they had.
class SortedRows {
 public:
  SortedRows(const std::int64_t* rows, std::int64_t count, std::int64_t table_rows,
             const Threads& threads);

  [[nodiscard]] std::int64_t row(std::int64_t index) const {
    return static_cast<std::int64_t>(keys_[index] >> position_bits_);
  }
  // Where it was in the list.
  [[nodiscard]] std::int64_t position(std::int64_t index) const {
    return static_cast<std::int64_t>(keys_[index] & ((std::uint64_t{1} << position_bits_) - 1));
  }
  [[nodiscard]] bool starts_row(std::int64_t index) const {
    return index == 0 || row(index) != row(index - 1);
  }

 private:
  int position_bits_;
  Scratch<std::uint64_t> keys_;
};

}  // namespace gridwarp::cpu
