#include "cpu/kernels/prelude.h"

HWY_BEFORE_NAMESPACE();

#include "cpu/kernels/read_boxes-inl.h"

HWY_AFTER_NAMESPACE();

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real>
BoxKernels<Real> box_kernels() {
  return {gather_boxes<Real>, slope_of_boxes<Real>};
}

template BoxKernels<float> box_kernels();
template BoxKernels<double> box_kernels();

}  // namespace gridwarp::cpu::HWY_NAMESPACE
