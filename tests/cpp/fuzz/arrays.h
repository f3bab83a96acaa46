// Random arrays for one fuzzed call. A view never lies about its memory, but may be unfit for use.
#pragma once

#include <cstring>
#include <deque>
#include <numeric>

#include "core/element.h"
#include "helpers.h"

namespace gridwarp::testing {

class FuzzedArrays {
 public:
  using Values = std::function<double()>;

  explicit FuzzedArrays(Random& random) : random_(random), may_spoil_(random.below(3) == 0) {}

  // Whether any argument has been made wrong on purpose. It may still happen to be valid.
  [[nodiscard]] bool is_spoiled() const { return is_spoiled_; }

  // Whether an input has a size that is huge, and yet may be valid.
  [[nodiscard]] bool has_huge_size() const { return has_huge_size_; }

  bool spoils() {
    const bool now = may_spoil_ && random_.below(16) == 0;
    is_spoiled_ = is_spoiled_ || now;
    return now;
  }

  // A huge size takes no memory, since its stride is 0.
  View input(DType dtype, const Dims& shape, const Values& values, bool may_be_huge = true) {
    View view = make(dtype, shape, values, /*may_repeat=*/true);
    if (may_be_huge && !view.strides.empty() && reference::element_count(view.shape) > 0 &&
        spoils()) {
      const auto axis = static_cast<int>(random_.below(view.shape.size()));
      view.shape[axis] =
          random_.pick<std::int64_t>({-1, (1LL << 31) + 1, 1LL << 47, INT64_MAX, INT64_MIN});
      view.strides[axis] = 0;
      if (view.shape[axis] > 0 && view.shape[axis] < INT64_MAX) has_huge_size_ = true;
    }
    return last_input_ = damaged(view);
  }

  View output(DType dtype, const Dims& shape) {
    if (spoils()) return last_input_;
    return damaged(make(dtype, shape, [] { return 1; }, spoils()));
  }

  // A call may be refused only if it is spoiled, and must then write nothing.
  void attempt(const std::function<void()>& call) const {
    const auto before = memory_;
    try {
      call();
    } catch (const ArgumentError& error) {
      EXPECT_TRUE(is_spoiled_) << error.what();
      EXPECT_TRUE(memory_ == before) << "written before: " << error.what();
    }
  }

 private:
  View make(DType dtype, Dims shape, const Values& values, bool may_repeat) {
    if (spoils()) dtype = static_cast<DType>(random_.below(static_cast<int>(DType::boolean) + 1));
    if (spoils()) shape = reshaped(shape);
    View view{nullptr, dtype, shape, shape};
    std::vector<int> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    const std::int64_t style = random_.below(4);
    if (style == 1 && shape.size() > 2)
      std::rotate(order.begin(), order.end() - 2, order.end() - 1);
    for (int at = 1; at < shape.size() && style == 2; ++at)
      std::swap(order[at], order[random_.below(at + 1)]);
    std::int64_t elements = 1;
    std::int64_t first = 0;
    for (const int axis : order) {
      std::int64_t stride = elements + (style == 2 ? random_.pick({0, 0, 1, 5}) : 0);
      if (style == 2 && may_repeat && random_.below(6) == 0) stride = 0;
      const std::int64_t reach = stride * std::max<std::int64_t>(shape[axis] - 1, 0);
      const bool is_reversed = style == 2 && random_.below(4) == 0;
      view.strides[axis] = is_reversed ? -stride : stride;
      first += is_reversed ? reach : 0;
      elements += reach;
    }
    // Of just this size, so that a sanitizer sees any access beyond it.
    const int size = size_of(dtype);
    std::vector<std::byte>& bytes = memory_.emplace_back(elements * size);
    for (std::int64_t at = 0; at < elements; ++at) {
      const std::uint64_t bits = bits_of(values(), dtype);
      std::memcpy(&bytes[at * size], &bits, size);
    }
    // PyTorch gives an empty tensor no address.
    if (reference::element_count(shape) > 0) view.data = &bytes[first * size];
    return view;
  }

  Dims reshaped(Dims shape) {
    const std::int64_t way = random_.below(4);
    if (shape.empty() || (way == 0 && shape.size() < kMaxRank)) {
      shape.push_back(random_.below(3));
    } else if (way == 1) {
      shape = Dims(std::span(shape).first(random_.below(shape.size())));
    } else {
      shape[static_cast<int>(random_.below(shape.size()))] = random_.below(4);
    }
    return shape;
  }

  View damaged(View view) {
    if (!spoils()) return view;
    const std::int64_t way = random_.below(4);
    if (way == 0) view.data = nullptr;
    if (way == 1) view.dtype = static_cast<DType>(200);
    if (way == 2 && view.strides.size() < kMaxRank) view.strides.push_back(1);
    // The stride of an axis with one element is never used.
    for (int axis = 0; axis < view.shape.size() && way == 3; ++axis) {
      if (view.shape[axis] == 1) view.strides[axis] = random_.pick({INT64_MAX, INT64_MIN});
    }
    return view;
  }

  Random& random_;
  bool may_spoil_;
  bool is_spoiled_ = false;
  bool has_huge_size_ = false;
  View last_input_;
  std::deque<std::vector<std::byte>> memory_;
};

}  // namespace gridwarp::testing
