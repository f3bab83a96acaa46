// Built once for each instruction set, with no compiler flag that enables it. Highway enables it
// for the code between its two markers alone, so no inline function from another header can be
// compiled for a wide instruction set and then linked into code for a narrow one. Hence every
// header that is not a kernel comes first, and the kernel headers include no others.
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "core/boundary.h"
#include "core/element.h"
#include "cpu/kernels.h"

HWY_BEFORE_NAMESPACE();

#include "cpu/kernels/bag_dot-inl.h"
#include "cpu/kernels/bag_pool-inl.h"
#include "cpu/kernels/read_boxes-inl.h"
#include "cpu/kernels/rows-inl.h"
#include "cpu/kernels/scatter-inl.h"
#include "cpu/kernels/tiles-inl.h"

HWY_AFTER_NAMESPACE();

namespace gridwarp::cpu {
namespace HWY_NAMESPACE {

template <class Real>
constexpr KernelsFor<Real> kKernels{
    .rows = {kLanes<Real>, read_rows<Real>, write_rows<Real>},
    .geometry = {find_positions<Real>, whole_pixels<Real>, locate<Real>, fit_boxes<Real>,
                 for_each_vector_of_corners<Real>, find_bins<Real>, find_changes<Real>, count_points<Real>},
    .movers = {gather_corners<Real>, gather_boxes<Real>, slope_of_corners<Real>, slope_of_boxes<Real>,
               scatter<Real, Real>, scatter<Real, double>},
    .bags = {pool<Real>, dot_terms<Real>},
};

}  // namespace HWY_NAMESPACE

extern const Kernels GRIDWARP_KERNELS;
constexpr Kernels GRIDWARP_KERNELS{HWY_NAMESPACE::kKernels<float>, HWY_NAMESPACE::kKernels<double>};

}  // namespace gridwarp::cpu
