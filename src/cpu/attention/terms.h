// What the kernels of deformable attention work on. For each query and head, the operator is a
// weighted bag of pixels, with a *term* for each corner of each sample.
#pragma once

#include <cstdint>

#include "core/attention.h"
#include "cpu/rows.h"
#include "cpu/sampling/taps.h"

namespace gridwarp::cpu {

// A block's terms and the pixels that they name should fit the L1 cache together.
inline constexpr int kBlockQueries = 32;
inline constexpr int kMostTerms = 64;

// These have a column for each query.
template <class Real>
struct SampleRows {
  Rows<Real> locations;  // by sample, and then by axis
  Rows<Real> weights;
};

// Some consecutive samples of one level.
template <class Real>
struct Samples : SampleRows<Real> {
  const Level& level;
  int rank;
  int count;
};

template <class Real>
struct Terms {
  static constexpr Offset<Real> kOutside = -1;

  alignas(kCacheLine) Offset<Real> pixel[kMostTerms][kBlockQueries];
  Real weight[kMostTerms][kBlockQueries];  // the sample's times the corner's
  int count;
  int queries;
};

// The pixels of one head, as rows of channels.
template <class Real>
struct Features {
  Rows<Real> rows;
  const Real* zeros;  // the row for a corner outside
  std::int64_t width;
};

// The gradient of one level of one head. A pixel gets a row when its first term comes, so that few
// queries touch little memory.
template <class Real>
struct PixelSums {
  // For each pixel of the level, its row or -1. The corners outside go to row_of[-1].
  Offset<Real>* row_of;
  Rows<double> rows;
  std::int64_t width;
  Offset<Real> used;
};

}  // namespace gridwarp::cpu
