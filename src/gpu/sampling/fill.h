// The value outside the image.
#pragma once

#include "core/sampling.h"
#include "gpu/write_values.h"

namespace gridwarp::GRIDWARP_GPU {

template <class T>
class Fill {
 public:
  Fill() = default;

  template <class Convert>
  Fill(Queue& queue, const Sampling& sampling, const Convert& convert)
      : value_(convert(sampling.fill)), is_per_channel_(!sampling.channel_fill.empty()) {
    T* const table = queue.take<T>(std::ssize(sampling.channel_fill));
    write_values(queue, table, sampling.channel_fill, convert);
    table_ = table;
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
