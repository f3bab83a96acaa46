#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <random>

namespace gridwarp::conformance {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The same numbers with every standard library, which its distributions do not give.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }
  std::int64_t below(std::int64_t end) { return static_cast<std::int64_t>(bits() % end); }
  double between(double low, double high) {
    return low + (high - low) * static_cast<double>(bits() >> 11) * 0x1p-53;
  }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace gridwarp::conformance
