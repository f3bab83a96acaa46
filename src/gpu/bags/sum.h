// The reducer of bags/reduce.h that sums.
#pragma once

#include <cmath>

#include "gpu/bags/segments.h"

namespace gridwarp::GRIDWARP_GPU {

// Kahan's sum. A plain one drifts on a long run of equal terms, such as one row's in one bag.
template <class Real>
struct CompensatedSum {
  GRIDWARP_DEVICE void add(Real term) {
    const Real addend = term - excess;
    const Real next = value + addend;
    excess = std::isfinite(next) ? (next - value) - addend : 0;
    value = next;
  }

  Real value = 0;
  Real excess = 0;
};

struct SumOptions {
  bool averages;  // divide by the number of terms
};

template <class T, int kWidth>
class Sum {
 public:
  using Real = RealFor<T>;
  using Options = SumOptions;
  static constexpr bool kIsLarge = false;

  struct Partial {
    std::int64_t size;
    Real sums[kWidth];
  };

  template <int kCount>
  GRIDWARP_DEVICE void add(const Batch<T, kWidth, kCount>& batch) {
    Partial part{__popc(batch.present), {}};
    GRIDWARP_UNROLL
    for (int which = 0; which < kCount; ++which) {
      GRIDWARP_UNROLL
      for (int k = 0; k < kWidth; ++k) {
        part.sums[k] =
            std::fma(batch.factors[which], to_real<Real>(batch.rows[which].at[k]), part.sums[k]);
      }
    }
    // Even adding 0 can change a compensated sum, and other teams cause empty batches.
    if (batch.present != 0) merge(part);
  }

  GRIDWARP_DEVICE void merge(const Partial& part) {
    size_ += part.size;
    GRIDWARP_UNROLL
    for (int k = 0; k < kWidth; ++k) sums_[k].add(part.sums[k]);
  }

  [[nodiscard]] GRIDWARP_DEVICE Partial partial() const {
    Partial part{size_, {}};
    GRIDWARP_UNROLL
    for (int k = 0; k < kWidth; ++k) part.sums[k] = sums_[k].value;
    return part;
  }

  template <class Segments>
  [[nodiscard]] GRIDWARP_DEVICE Pack<T, kWidth> finish(const Options& options,
                                                       const Reduction& /*job*/,
                                                       const Segments& /*segments*/,
                                                       const Segment& /*segment*/,
                                                       std::int64_t /*column*/) const {
    Partial total = partial();
    if (options.averages && size_ > 1) {
      GRIDWARP_UNROLL
      for (Real& sum : total.sums) sum /= static_cast<Real>(size_);
    }
    Pack<T, kWidth> result;
    GRIDWARP_UNROLL
    for (int k = 0; k < kWidth; ++k) result.at[k] = from_real<T>(total.sums[k]);
    return result;
  }

 private:
  CompensatedSum<Real> sums_[kWidth];
  std::int64_t size_ = 0;
};

}  // namespace gridwarp::GRIDWARP_GPU
