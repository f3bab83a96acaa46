// Launches the kernels of deformable attention.
#include "gpu/operators.h"

#include "gpu/attention/kernels.h"
#include "gpu/sampling/elementwise.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

bool suits_float32(const Attention& attention) {
  return !attention.float64 && attention.batch * attention.queries * attention.heads <=
                                   std::numeric_limits<std::int32_t>::max();
}

template <class Real>
void attend_in(Queue& queue, const Attention& attention, const FeatureArray& output) {
  const Walk<Real> walk(queue, attention);
  if (attention.rank == 2) return queue.launch_over(Attend<Real, 2>{walk, output}, walk.threads());
  queue.launch_over(Attend<Real, 3>{walk, output}, walk.threads());
}

template <class Real>
class AttentionPasses {
 public:
  AttentionPasses(Queue& queue, const Attention& attention, const AttentionBackward& job)
      : queue_(queue),
        attention_(attention),
        walk_(queue, attention),
        upstream_(strided_features(attention, job.upstream, attention.queries)),
        targets_{{},
                 job.grad_locations.value_or(SampleArray{}),
                 job.grad_weights.value_or(SampleArray{})} {}

  void run(const std::optional<Strided>& gradient, bool deterministic) {
    if (!gradient) return pass(FloatSum<Real>{});
    if (deterministic) return sum_fixed(*gradient);
    if (gradient->dtype != kDTypeOf<Real>)
      return finish<Real>(queue_, sum_in_scratch(FloatSum<Real>{}, *gradient), *gradient);
    clear(queue_, *gradient);
    targets_.sums = Features(*gradient);
    pass(FloatSum<Real>{});
  }

 private:
  void sum_fixed(const Strided& gradient) {
    int* const exponents = queue_.take_zeroed<int>(attention_.batch * attention_.channels);
    queue_.launch_over(FindAttentionExponents<Real>{walk_, upstream_, exponents}, walk_.threads());
    const int bits = fixed_point::fraction_bits(attention_.queries * attention_.samples);
    FixedSum<Real> sum{exponents, attention_.channels, bits, bits};
    const auto* const sums = sum_in_scratch(sum, gradient);
    sum.is_remainder = true;
    targets_ = {};
    finish(queue_, sum, sums, attention_.float64 ? sum_in_scratch(sum, gradient) : nullptr,
           gradient);
  }

  template <class Sum>
  typename Sum::Accumulator* sum_in_scratch(const Sum& sum, const Strided& gradient) {
    auto* const sums = queue_.take_zeroed<typename Sum::Accumulator>(gradient.elements());
    targets_.sums = Features(gradient.dense_twin(sums, kDTypeOf<Real>));
    pass(sum);
    return sums;
  }

  template <class Sum>
  void pass(const Sum& sum) {
    const std::int64_t threads = walk_.threads();
    if (attention_.rank == 2) {
      queue_.launch_over(AttendBackward<Real, 2, Sum>{walk_, upstream_, targets_, sum}, threads);
    } else {
      queue_.launch_over(AttendBackward<Real, 3, Sum>{walk_, upstream_, targets_, sum}, threads);
    }
  }

  Queue& queue_;
  const Attention& attention_;
  Walk<Real> walk_;
  Features upstream_;
  AttentionTargets targets_;
};

}  // namespace

void attend(Queue& queue, const Attention& attention, const FeatureArray& output) {
  queue.note(Strategy::general);
  (suits_float32(attention) ? attend_in<float> : attend_in<double>)(queue, attention, output);
}

void attend_backward(Queue& queue, const Attention& attention, const AttentionBackward& job,
                     bool deterministic) {
  std::optional<Strided> gradient;
  if (job.grad_value) gradient = strided_features(attention, *job.grad_value, attention.pixels);
  if (gradient && (attention.queries == 0 || attention.samples == 0))
    return clear(queue, *gradient);
  if (suits_float32(attention) && (!gradient || fits_32_bits(*gradient)))
    return AttentionPasses<float>(queue, attention, job).run(gradient, deterministic);
  AttentionPasses<double>(queue, attention, job).run(gradient, deterministic);
}

}  // namespace gridwarp::GRIDWARP_GPU
