#include "cpu/kernels/prelude.h"

HWY_BEFORE_NAMESPACE();

#include "cpu/kernels/read_corners-inl.h"
#include "cpu/kernels/scatter-inl.h"

HWY_AFTER_NAMESPACE();

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real>
CornerKernels<Real> corner_kernels() {
  return {gather_corners<Real>, slope_of_corners<Real>, scatter<Real, Real>, scatter<Real, double>,
          for_each_vector_of_corners<Real>};
}

template CornerKernels<float> corner_kernels();
template CornerKernels<double> corner_kernels();

}  // namespace gridwarp::cpu::HWY_NAMESPACE
