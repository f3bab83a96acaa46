// The kernels of deformable attention, in which a team of lanes takes one query of one head.
#pragma once

#include "gpu/attention/walk.h"
#include "gpu/sampling/sums.h"

namespace gridwarp::GRIDWARP_GPU {

template <class Real, int kRank>
struct Attend {
  static constexpr int kLeastBlocks = sizeof(Real) == 4 && kRank == 2 ? 3 : 1;

  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    const Team<Real> team = walk.team_of(thread);
    if (!team.is_active) return;
    const std::int64_t start = output.offset_of(team.item, team.query, team.head);
    walk.for_each_pack(team, [&](std::int64_t channel) GRIDWARP_INLINE_LAMBDA {
      Real sums[kPackWidth] = {};
      Real errors[kPackWidth] = {};  // what rounding has taken, so that many samples do not drift
      walk.template for_each_sample<kRank>(team, [&](const auto& sample) GRIDWARP_INLINE_LAMBDA {
        Real pixels[kPackWidth][1 << kRank];
        walk.read_corners(team, sample, channel, pixels);
        GRIDWARP_UNROLL
        for (int k = 0; k < kPackWidth; ++k) {
          const Real term = sample.weight * sample.box.blend(pixels[k]);
          const Real sum = sums[k] + term;
          errors[k] += (sums[k] - sum) + term;
          sums[k] = sum;
        }
      });
      GRIDWARP_UNROLL
      for (int k = 0; k < kPackWidth; ++k) {
        if (channel + k >= walk.channels()) break;
        store<false>(output.data, output.dtype, start + (channel + k) * output.channel_stride,
                     std::isfinite(sums[k]) ? sums[k] + errors[k] : sums[k]);
      }
    });
  }

  Walk<Real> walk;
  FeatureArray output;
};

// An array with no data is not wanted.
struct AttentionTargets {
  Features sums;
  SampleArray grad_locations;
  SampleArray grad_weights;
};

template <class Real, int kRank, class Sum>
struct AttendBackward {
  using Located = Sample<Real, kRank>;
  static constexpr int kLeastBlocks = sizeof(Real) == 4 && kRank == 2 ? 2 : 1;

  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    const Team<Real> team = walk.team_of(thread);
    walk.template for_each_sample<kRank>(team, [&](const Located& sample) GRIDWARP_INLINE_LAMBDA {
      reread(*this).take(thread, team, sample);
    });
  }

  GRIDWARP_DEVICE void take(const Thread& thread, const Team<Real>& team,
                            const Located& sample) const {
    if (targets.grad_locations.data != nullptr || targets.grad_weights.data != nullptr)
      differentiate(thread, team, sample);
    if (targets.sums.data == nullptr || !team.is_active) return;
    if constexpr (std::is_same_v<Sum, FloatSum<float>>) {
      if (has_vector_atomics() && targets.sums.is_packed) return scatter_packs(team, sample);
    }
    scatter_singly(team, sample);
  }

  GRIDWARP_DEVICE void read_upstream(const Team<Real>& team, std::int64_t channel,
                                     Real (&values)[kPackWidth]) const {
    const std::int64_t offset =
        upstream.offset_of(team.item, team.query, team.head) + channel * upstream.channel_stride;
    with_type<Real, false>(upstream.dtype, [&](auto type) GRIDWARP_INLINE_LAMBDA {
      upstream.read<decltype(type)>(offset, walk.channels() - channel, values);
    });
  }

  GRIDWARP_DEVICE void differentiate(const Thread& thread, const Team<Real>& team,
                                     const Located& sample) const {
    Real dots[Located::kCorners] = {};
    walk.for_each_pack(team, [&](std::int64_t channel) GRIDWARP_INLINE_LAMBDA {
      Real values[kPackWidth];
      Real pixels[kPackWidth][Located::kCorners];
      reread(*this).read_upstream(team, channel, values);
      reread(walk).read_corners(team, sample, channel, pixels);
      GRIDWARP_UNROLL
      for (int k = 0; k < kPackWidth; ++k) {
        GRIDWARP_UNROLL
        for (int corner = 0; corner < Located::kCorners; ++corner)
          dots[corner] = std::fma(values[k], pixels[k][corner], dots[corner]);
      }
    });
    const auto total = [&](int by) GRIDWARP_INLINE_LAMBDA {
      return sum_over_team(sample.box.blend(dots, by), thread.index, walk.lanes());
    };
    const auto write = [&](const SampleArray& array, int axis, Real value) GRIDWARP_INLINE_LAMBDA {
      if (array.data == nullptr || !team.is_active || team.lane != 0) return;
      store<false>(array.data, array.dtype,
                   array.offset_of(team.item, team.query, team.head) +
                       array.step_to(sample.level, sample.number) + axis * array.axis_stride,
                   value);
    };
    write(targets.grad_weights, 0, total(-1));
    GRIDWARP_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const Real slope = total(axis) * sample.weight * sample.extent[axis];
      // A sample outside has no slope, whatever its weight and the upstream gradient are.
      write(targets.grad_locations, axis, sample.box.is_covered(sample.extent) ? slope : 0);
    }
  }

  // Calls visit(where the corner's sums of that channel start, the weight of its terms).
  template <class Visit>
  GRIDWARP_DEVICE void for_each_target(const Team<Real>& team, const Located& sample,
                                       std::int64_t channel, const Visit& visit) const {
    const Features& sums = targets.sums;
    auto* const start = reinterpret_cast<typename Sum::Accumulator*>(sums.data) +
                        (sums.offset_of(team.item, 0, team.head) + channel * sums.channel_stride);
    GRIDWARP_UNROLL
    for (int corner = 0; corner < Located::kCorners; ++corner) {
      if (sample.pixel[corner] != Located::kOutside)
        visit(start + sample.pixel[corner] * sums.row_stride, sample.box.weight(corner));
    }
  }

  GRIDWARP_DEVICE void scatter_packs(const Team<Real>& team, const Located& sample) const {
    walk.for_each_pack(team, [&](std::int64_t channel) GRIDWARP_INLINE_LAMBDA {
      Real values[kPackWidth];
      read_upstream(team, channel, values);
      for_each_target(team, sample, channel, [&](auto* to, Real weight) GRIDWARP_INLINE_LAMBDA {
        float terms[kPackWidth];
        GRIDWARP_UNROLL
        for (int k = 0; k < kPackWidth; ++k) terms[k] = weight * (sample.weight * values[k]);
        atomic_add_four(to, terms);
      });
    });
  }

  // Adjacent lanes take adjacent channels here, so that their atomics fall into one sector.
  GRIDWARP_DEVICE void scatter_singly(const Team<Real>& team, const Located& sample) const {
    const std::int64_t start = upstream.offset_of(team.item, team.query, team.head);
    GRIDWARP_NO_UNROLL
    for (std::int64_t channel = team.lane; channel < walk.channels(); channel += walk.lanes()) {
      const Real value =
          sample.weight * load<Real, false>(upstream.data, upstream.dtype,
                                            start + channel * upstream.channel_stride);
      const int shift = sum.shift_of(team.item, channel);
      for_each_target(team, sample, channel, [&](auto* to, Real weight) GRIDWARP_INLINE_LAMBDA {
        Sum::add(to, sum.encode(weight * value, shift));
      });
    }
  }

  Walk<Real> walk;
  Features upstream;
  AttentionTargets targets;
  Sum sum;
};

// The scales of a sum in fixed point. A term's factors are the upstream gradient and a weight.
template <class Real>
struct FindAttentionExponents {
  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    const Team<Real> team = walk.team_of(thread);
    Real greatest = 0;
    walk.for_each_weight(
        team, [&](std::int64_t, const Level&, std::int64_t, Real weight) GRIDWARP_INLINE_LAMBDA {
          if (std::isfinite(weight)) greatest = greater(greatest, std::fabs(weight));
        });
    if (!team.is_active || greatest == 0) return;
    const std::int64_t start = upstream.offset_of(team.item, team.query, team.head);
    for (std::int64_t channel = team.lane; channel < walk.channels(); channel += walk.lanes()) {
      const Real value = load<Real, false>(upstream.data, upstream.dtype,
                                           start + channel * upstream.channel_stride);
      if (value == 0 || !std::isfinite(value)) continue;
      const int exponent = fixed_point::kExponentBias + exponent_of(value) + exponent_of(greatest);
      int* const known = exponents + (team.item * walk.channels() + channel);
      // All queries meet at these few words. Looking first spares nearly all of them the atomic.
      if (exponent > *static_cast<volatile int*>(known)) atomicMax(known, exponent);
    }
  }

  GRIDWARP_DEVICE static int exponent_of(Real value) {
    int exponent = 0;
    (void)std::frexp(value, &exponent);
    return exponent;
  }

  Walk<Real> walk;
  FeatureArray upstream;
  int* exponents;
};

}  // namespace gridwarp::GRIDWARP_GPU
