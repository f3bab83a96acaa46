#include "cpu/kernels/prelude.h"

HWY_BEFORE_NAMESPACE();

#include "cpu/kernels/attention-inl.h"

HWY_AFTER_NAMESPACE();

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real>
AttentionKernels<Real> attention_kernels() {
  return {list_terms<Real>, pool_terms<Real>, differentiate_samples<Real>, scatter_terms<Real>};
}

template AttentionKernels<float> attention_kernels();
template AttentionKernels<double> attention_kernels();

}  // namespace gridwarp::cpu::HWY_NAMESPACE
