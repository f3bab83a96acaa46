#include "cpu/kernels/prelude.h"

HWY_BEFORE_NAMESPACE();

#include "cpu/kernels/read_corners-inl.h"
#include "cpu/kernels/scatter-inl.h"

HWY_AFTER_NAMESPACE();

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real>
CornerKernels<Real> corner_kernels() {
  return {
      .by_channel = {gather_corners<Real>, slope_of_corners<Real>},
      .by_point = {gather_channels<Real>, slope_of_channels<Real>},
      .scatter = {scatter_few_channels<Real, Real>, scatter_channels<Real, Real>},
      .scatter_to_float64 = {scatter_few_channels<Real, double>, scatter_channels<Real, double>},
      .for_each_vector = for_each_vector_of_corners<Real>};
}

template CornerKernels<float> corner_kernels();
template CornerKernels<double> corner_kernels();

}  // namespace gridwarp::cpu::HWY_NAMESPACE
