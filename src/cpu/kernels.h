// The leaf kernels, which are built once for each instruction set. They work on one block of
// points, and know nothing of threads or allocation; the code that drives them is built once.
#pragma once

#include <functional>
#include <span>

#include "core/sampling.h"
#include "cpu/attention/terms.h"
#include "cpu/bags/segments.h"
#include "cpu/rows.h"
#include "cpu/sampling/taps.h"
#include "cpu/sampling/tiling.h"
#include "gridwarp/context.h"

namespace gridwarp::cpu {

template <class Real>
struct RowKernels {
  int lanes;

  // Returns the slice as rows: its own memory where possible, or else `buffer`, zero-padded.
  Rows<Real> (*read)(const Slice& slice, const PointSet& points, Rows<Real> buffer);

  // Rounds rows into the slice. Does nothing if they are its own memory, from rows_for().
  void (*write)(const Slice& slice, const PointSet& points, Rows<Real> rows);

  // The same by point, where rows_by_point() gives the slice's own memory. Reading always copies,
  // and does not pad.
  void (*read_by_point)(const Slice& slice, const PointSet& points, Rows<Real> rows);
  void (*write_by_point)(const Slice& slice, const PointSet& points, Rows<Real> rows);

  // Writes zeros past the caches, which spares reading the lines first.
  void (*stream_zeros)(Real* start, std::int64_t count);
};

// Takes the corners of one vector, its first point, and how many points it has.
template <class Real>
using CornerVisit = std::function<void(const Corners<Real>&, int, int)>;

template <class Real>
struct GeometryKernels {
  // For the pixel functions.
  void (*positions)(const Sampling& sampling, Coordinates<Real> coordinates, std::int64_t item,
                    const PointSet& points, Taps<Real>& taps);

  // If adjusts_positions(), it takes those that `taps` has, and no coordinates.
  // Boxes require an image that is at least as long on each axis as the filter.
  void (*locate)(const Sampling& sampling, Coordinates<Real> coordinates, std::int64_t item,
                 const PointSet& points, Taps<Real>& taps, const BoxRequest<Real>* request);

  void (*find_bins)(const Block<Real>& block, const Tiling& tiling, Offset<Real>* bins);

  // Lists the points whose bin is not that of the point before.
  void (*find_changes)(const Offset<Real>* bins, int points, PointList& changes);

  // Counts the points by their first tap, in a hash table whose size is a power of two. Returns the
  // bitwise or of all the counts that it has reached.
  int (*count_points)(const Block<Real>& block, const Window& tile, std::span<std::uint8_t> counts);

  // Turns the slopes that the readers have summed into those by the coordinates.
  void (*scale_slopes)(const Block<Real>& block, Rows<Real> slopes);
};

// All readers do the same, for each point:
//   gather   value[channel] = sum over corners of weight * pixel
//   slope    slopes[axis] = sum over channels of value * the derivative of that sum by the fraction
template <class Real>
struct BoxKernels {
  void (*gather)(const Block<Real>& block, const Boxes<Real>& boxes, const Planes<Real>& planes,
                 Rows<Real> values);
  void (*slope)(const Block<Real>& block, const Boxes<Real>& boxes, const Planes<Real>& planes,
                Rows<Real> values, Rows<Real> slopes);
};

template <class Real>
struct GeneralReader {
  void (*gather)(const Block<Real>& block, const Planes<Real>& planes, Rows<Real> values);
  void (*slope)(const Block<Real>& block, const Planes<Real>& planes, Rows<Real> values,
                Rows<Real> slopes);
};

// sums[pixel][channel] += weight * value
template <class Real, class Sum>
struct Scatter {
  // For sums that are dense, with 1, 2 or 4 for each pixel.
  void (*by_channel)(const Block<Real>& block, const TileView<Sum>& tile, Rows<Real> values);
  // The values must be padded with zeros, to a whole vector of points.
  void (*by_point)(const Block<Real>& block, const TileView<Sum>& tile, Rows<Real> values);
};

template <class Real>
struct CornerKernels {
  GeneralReader<Real> by_channel;
  GeneralReader<Real> by_point;  // for adjacent channels of type Real
  Scatter<Real, Real> scatter;
  Scatter<Real, double> scatter_to_float64;

  // Leaves out the vectors that are outside.
  void (*for_each_vector)(const Block<Real>& block, const Window& window,
                          const CornerVisit<Real>& visit);
};

template <class Real>
struct BagKernels {
  // Pools the segments [first, end), none of which has more than kPieceTerms terms.
  void (*pool)(const PoolJob<Real>& job, std::int64_t first, std::int64_t end);

  // products[term] = the term's row of job.source . row `bag` of grad_output, for [first, end)
  void (*dot)(const PoolJob<Real>& job, const Matrix& grad_output, std::int64_t bag,
              std::int64_t first, std::int64_t end, Real* products);

  // Applies job.update to the rows of the segments [first, end). `gradients` has a dense row for
  // each of them, and is overwritten.
  void (*update)(const PoolJob<Real>& job, std::int64_t first, std::int64_t end, Real* gradients);
};

// These take a block of queries of one head. Each row of channels is a whole number of vectors.
template <class Real>
struct AttentionKernels {
  // Appends the corners of the samples. The pixels of their level are numbered from `first_pixel`.
  void (*list_terms)(const Samples<Real>& samples, std::int64_t first_pixel, Terms<Real>& terms);

  // sums[query] = sum over terms of weight * features[pixel]
  void (*pool)(const Terms<Real>& terms, const Features<Real>& features, Rows<Real> sums);

  // Takes the terms of these samples alone, and sets the rows of `gradients`.
  void (*differentiate)(const Samples<Real>& samples, const Terms<Real>& terms,
                        const Features<Real>& features, Rows<Real> upstream,
                        const SampleRows<Real>& gradients);

  // sums[pixel] += weight * upstream[query], for each term
  void (*scatter)(const Terms<Real>& terms, Rows<Real> upstream, PixelSums<Real>& sums);
};

template <class Real>
struct KernelsFor {
  RowKernels<Real> rows;
  GeometryKernels<Real> geometry;
  BoxKernels<Real> boxes;
  CornerKernels<Real> corners;
  BagKernels<Real> bags;
  AttentionKernels<Real> attention;
};

struct Kernels {
  KernelsFor<float> float32;
  KernelsFor<double> float64;

  template <class Real>
  [[nodiscard]] const KernelsFor<Real>& in() const {
    if constexpr (std::is_same_v<Real, float>) {
      return float32;
    } else {
      return float64;
    }
  }
};

// Throws ArgumentError if the instruction set is not available.
const Kernels& kernels_for(const Context& context);

}  // namespace gridwarp::cpu
