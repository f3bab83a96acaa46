#include "cpu/kernels/prelude.h"

HWY_BEFORE_NAMESPACE();

#include "cpu/kernels/rows-inl.h"

HWY_AFTER_NAMESPACE();

namespace gridwarp::cpu {
namespace HWY_NAMESPACE {

template <class Real>
KernelsFor<Real> all_kernels() {
  return {.rows = {kLanes<Real>, read_rows<Real>, write_rows<Real>,
                   move_by_point<Flow::to_rows, Real>, write_by_point<Real>, stream_zeros<Real>},
          .geometry = geometry_kernels<Real>(),
          .boxes = box_kernels<Real>(),
          .corners = corner_kernels<Real>(),
          .bags = bag_kernels<Real>(),
          .attention = attention_kernels<Real>()};
}

}  // namespace HWY_NAMESPACE

const Kernels& GRIDWARP_KERNELS() {  // NOLINT(misc-use-internal-linkage): dispatch.cpp declares it
  static const Kernels kKernels{HWY_NAMESPACE::all_kernels<float>(),
                                HWY_NAMESPACE::all_kernels<double>()};
  return kKernels;
}

}  // namespace gridwarp::cpu
