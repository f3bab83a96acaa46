// Takes a few values to the device among a kernel's arguments. A copy from the host would wait for
// the stream, and could not be captured in a graph.
#pragma once

#include <algorithm>
#include <span>

#include "gpu/queue.h"

namespace gridwarp::GRIDWARP_GPU {

template <class T>
struct WriteValues {
  static constexpr std::size_t kMostBytes = 2048;  // half of what a kernel's arguments may take
  static constexpr std::size_t kCapacity =
      std::min<std::size_t>(kBlockThreads, kMostBytes / sizeof(T));

  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    to[first + thread.index] = values[thread.index];
  }

  T* to;
  std::int64_t first;
  T values[kCapacity];
};

template <class T, class Value, class Convert>
void write_values(Queue& queue, T* to, std::span<const Value> values, const Convert& convert) {
  constexpr std::size_t kCapacity = WriteValues<T>::kCapacity;
  for (std::size_t first = 0; first < values.size(); first += kCapacity) {
    const auto part = values.subspan(first, std::min(kCapacity, values.size() - first));
    WriteValues<T> write{to, static_cast<std::int64_t>(first), {}};
    std::transform(part.begin(), part.end(), write.values, convert);
    queue.launch(write, 1, static_cast<int>(part.size()));
  }
}

}  // namespace gridwarp::GRIDWARP_GPU
