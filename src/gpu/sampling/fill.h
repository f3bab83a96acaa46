// The value outside the image.
#pragma once

#include <algorithm>

#include "core/sampling.h"
#include "gpu/queue.h"

namespace gridwarp::GRIDWARP_GPU {

// Takes values to the device among its arguments. A copy from the host could not be captured.
template <class T>
struct WriteValues {
  static constexpr int kCapacity = kBlockThreads;

  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    to[first + thread.index] = values[thread.index];
  }

  T* to;
  std::int64_t first;
  T values[kCapacity];
};

template <class T>
class Fill {
 public:
  Fill() = default;

  template <class Convert>
  Fill(Queue& queue, const Sampling& sampling, const Convert& convert)
      : value_(convert(sampling.fill)), is_per_channel_(!sampling.channel_fill.empty()) {
    const std::int64_t count = std::ssize(sampling.channel_fill);
    T* const table = queue.take<T>(count);
    table_ = table;
    for (std::int64_t first = 0; first < count; first += WriteValues<T>::kCapacity) {
      WriteValues<T> write{table, first, {}};
      const auto part =
          static_cast<int>(std::min<std::int64_t>(WriteValues<T>::kCapacity, count - first));
      std::transform(&sampling.channel_fill[first], &sampling.channel_fill[first] + part,
                     write.values, convert);
      queue.launch(write, 1, part);
    }
  }

  Fill(Queue& queue, const Sampling& sampling)
      : Fill(queue, sampling, [](double value) { return static_cast<T>(value); }) {}

  [[nodiscard]] GRIDWARP_DEVICE T of(std::int64_t channel) const {
    return is_per_channel_ ? table_[channel] : value_;
  }

 private:
  T value_{};
  const T* table_ = nullptr;
  bool is_per_channel_ = false;
};

}  // namespace gridwarp::GRIDWARP_GPU
