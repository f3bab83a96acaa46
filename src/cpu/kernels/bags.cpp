#include "cpu/kernels/prelude.h"

HWY_BEFORE_NAMESPACE();

#include "cpu/kernels/bag_dot-inl.h"
#include "cpu/kernels/bag_pool-inl.h"
#include "cpu/kernels/bag_update-inl.h"

HWY_AFTER_NAMESPACE();

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real>
BagKernels<Real> bag_kernels() {
  return {pool<Real>, dot_terms<Real>, update_rows<Real>};
}

template BagKernels<float> bag_kernels();
template BagKernels<double> bag_kernels();

}  // namespace gridwarp::cpu::HWY_NAMESPACE
