// Between arrays of int32 or int64 with any strides, and dense int64.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/bags.h"
#include "cpu/scratch.h"

namespace gridwarp::cpu {

// Sets each element to value_at(position), in order.
template <class ValueAt>
void fill_integers(const Sequence& target, ValueAt value_at) {
  target.for_each_integer(target.size, [&](std::int64_t at, auto& element) {
    element = static_cast<std::remove_reference_t<decltype(element)>>(value_at(at));
  });
}

// The array's own memory if it is dense int64, or else room for a copy.
class DenseIntegers {
 public:
  explicit DenseIntegers(const Sequence& array) : array_(array) {
    if (array.size > 0 && (array.dtype != DType::int64 || !array.is_dense()))
      copy_ = Scratch<std::int64_t>(array.size);
  }

  [[nodiscard]] std::int64_t* data() const {
    return copy_.data() != nullptr ? copy_.data() : reinterpret_cast<std::int64_t*>(array_.data);
  }

  void read() const {
    if (copy_.data() == nullptr) return;
    array_.for_each_integer(array_.size,
                            [&](std::int64_t at, std::int64_t value) { copy_[at] = value; });
  }

  void write_back() const {
    if (copy_.data() != nullptr) fill_integers(array_, [&](std::int64_t at) { return copy_[at]; });
  }

 private:
  Sequence array_;
  Scratch<std::int64_t> copy_;
};

}  // namespace gridwarp::cpu
