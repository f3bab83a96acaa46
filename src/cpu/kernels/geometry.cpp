#include "cpu/kernels/prelude.h"

HWY_BEFORE_NAMESPACE();

#include "cpu/kernels/locate-inl.h"
#include "cpu/kernels/tiles-inl.h"

HWY_AFTER_NAMESPACE();

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real>
GeometryKernels<Real> geometry_kernels() {
  return {find_positions<Real>, locate<Real>,       find_bins<Real>,
          find_changes<Real>,   count_points<Real>, scale_slopes<Real>};
}

template GeometryKernels<float> geometry_kernels();
template GeometryKernels<double> geometry_kernels();

}  // namespace gridwarp::cpu::HWY_NAMESPACE
