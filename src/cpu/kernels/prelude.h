// Each source in this folder is built once for each instruction set, with no compiler flag that
// enables it. Highway enables it for the code between its two markers alone, so no inline function
// from another header can be compiled for a wide instruction set and then linked into code for a
// narrow one. Hence every header that is not a kernel is here, and the kernel headers include no
// others.
#pragma once

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>
#include <variant>

#include "core/boundary.h"
#include "core/element.h"
#include "core/packed.h"
#include "cpu/kernels.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

// Each of these is defined by a source of its own, so that they compile side by side.
template <class Real>
GeometryKernels<Real> geometry_kernels();
template <class Real>
BoxKernels<Real> box_kernels();
template <class Real>
CornerKernels<Real> corner_kernels();
template <class Real>
BagKernels<Real> bag_kernels();
template <class Real>
AttentionKernels<Real> attention_kernels();

}  // namespace gridwarp::cpu::HWY_NAMESPACE
