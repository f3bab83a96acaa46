// Where a matrix takes the points of one line of the output, exact far from the origin and yet with
// float32 fractions.
//
// Adding kFixedPointBias to a float64 position turns its bits into a fixed-point number:
//
//   [ upper 32 bits: those of the bias + whole pixels | 24 bits of fraction | 8 rounded off ]
//
// One vector of these has the even points and another the odd ones, so a shift and a blend give the
// whole pixels of both, in order, and likewise their fractions. The last 8 bits take the errors of
// the arithmetic, so that a whole or half position stays one.
#pragma once

#include "core/geometry.h"
#include "cpu/kernels/simd-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

constexpr double kFixedPointBias = 0x1.8p20;
constexpr std::uint32_t kFixedPointZero = std::bit_cast<std::uint64_t>(kFixedPointBias) >> 32;
constexpr double kFarthestFixedPoint = 0x1p19 - 1;

template <class Real>
constexpr bool kHasFixedPoint = std::is_same_v<Real, float> && (kLanes<Real> > 1);

// Whether all positions are within kFarthestFixedPoint. Those of the output's corners can tell,
// unless the divisor changes its sign between them.
template <int kRank>
bool fits_fixed_point(const Sampling& sampling, const Projection<kRank>& matrix) {
  double first_divisor = 1;
  for (int corner = 0; corner < 1 << kRank; ++corner) {
    double index[kRank];
    for (int axis = 0; axis < kRank; ++axis) {
      index[axis] = static_cast<double>(sampling.point_origin[axis] +
                                        (corner >> axis & 1) * (sampling.point_extent[axis] - 1));
    }
    const double divisor = matrix.is_projective ? matrix.row_times(kRank, index) : 1;
    if (corner == 0) first_divisor = divisor;
    if (!std::isnormal(divisor) || (divisor < 0) != (first_divisor < 0)) return false;
    for (int axis = 0; axis < kRank; ++axis) {
      if (!(std::abs(matrix.row_times(axis, index) / divisor) < kFarthestFixedPoint)) return false;
    }
  }
  return true;
}

template <int kRank, bool kIsProjective>
class MatrixLine {
 public:
  // Starts at the point with that index. If it `rounds`, the wholes are rounded half up.
  HWY_INLINE MatrixLine(const Sampling& sampling, const Projection<kRank>& matrix,
                        const PerAxis<std::int64_t>& index, bool rounds)
      : xs_(hn::MulAdd(hn::Iota(Full<double>(), 0), L::splat(2),
                       L::splat(static_cast<double>(index[0])))) {
    // Nearest uses no fraction, so it need round off only the errors of the arithmetic.
    const double rounding = sampling.rounds_half_up() ? 0x1p-30 : 0x1p-25;
    const double bias = kFixedPointBias + (rounds ? 0.5 : 0) + rounding;
    bias_ = L::splat(bias);
    double start[kRank] = {};
    for (int axis = 1; axis < kRank; ++axis) start[axis] = static_cast<double>(index[axis]);
    GRIDWARP_UNROLL
    for (int row = 0; row <= kRank; ++row) {
      along_x_[row] = L::splat(matrix.entries[row][0]);
      at_zero_[row] = L::splat(matrix.row_times(row, start) + (kIsProjective ? 0 : bias));
    }
  }

  // Gives the positions of one vector and their upper bits, and moves on by `count` points.
  HWY_INLINE void take(int count, geometry::Position<Simd<float>> (&of_axis)[kRank],
                       Vec<std::uint32_t> (&upper)[kRank]) {
    Vec<double> even[kRank];
    Vec<double> odd[kRank];
    find_biased(xs_, even);
    find_biased(xs_ + L::splat(1), odd);
    xs_ = xs_ + L::splat(count);
    const Full<std::int32_t> tag;
    const auto bits = [](Vec<double> biased)
                          GRIDWARP_INLINE { return hn::BitCast(Full<std::uint64_t>(), biased); };
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const Full<std::uint32_t> words;
      upper[axis] = hn::OddEven(hn::BitCast(words, odd[axis]),
                                hn::BitCast(words, hn::ShiftRight<32>(bits(even[axis]))));
      const auto whole = hn::BitCast(tag, upper[axis] - hn::Set(words, kFixedPointZero));
      const auto low = hn::OddEven(hn::BitCast(words, hn::ShiftLeft<32>(bits(odd[axis]))),
                                   hn::BitCast(words, even[axis]));
      const auto fraction = hn::ConvertTo(Full<float>(), hn::BitCast(tag, hn::ShiftRight<8>(low)));
      of_axis[axis] = {hn::ConvertTo(Full<float>(), whole),
                       fraction * Simd<float>::splat(0x1p-24F)};
    }
  }

 private:
  using L = Simd<double>;

  HWY_INLINE void find_biased(Vec<double> xs, Vec<double> (&of_axis)[kRank]) const {
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis)
      of_axis[axis] = hn::MulAdd(along_x_[axis], xs, at_zero_[axis]);
    if (!kIsProjective) return;
    const auto scale = L::splat(1) / hn::MulAdd(along_x_[kRank], xs, at_zero_[kRank]);
    GRIDWARP_UNROLL
    for (Vec<double>& position : of_axis) position = hn::MulAdd(position, scale, bias_);
  }

  Vec<double> xs_;
  Vec<double> bias_;
  Vec<double> along_x_[kRank + 1];
  Vec<double> at_zero_[kRank + 1];
};

}  // namespace gridwarp::cpu::HWY_NAMESPACE
