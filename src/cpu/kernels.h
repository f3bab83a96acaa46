// The leaf kernels, which are built once for each instruction set. They work on one block of
// points, and know nothing of threads or allocation; the code that drives them is built once.
#pragma once

#include <span>

#include "core/sampling.h"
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
  // This alone takes more points than a block has.
  void (*write)(const Slice& slice, const PointSet& points, Rows<Real> rows);
};

// One set of rows for each direction, with one row for each axis.
template <class Real>
using Directions = std::span<const Rows<Real>>;

template <class Real>
struct GeometryKernels {
  void (*positions)(const Sampling& sampling, Rows<Real> coordinates, std::int64_t item,
                    const PointSet& points, Positions<Real>& positions);

  // The pixel at or below each position. NaN becomes minus infinity.
  void (*whole_pixels)(const Positions<Real>& positions, int axis, Real* pixels);

  // Sets everything in `taps` but the weights.
  void (*locate)(const Sampling& sampling, const Window& window, const Positions<Real>& positions,
                 Edges edges, Taps<Real>& taps);

  void (*weigh)(const Sampling& sampling, Directions<Real> directions, Taps<Real>& taps);

  // The gradient of the sum of weight * dots with respect to the coordinates.
  void (*slope)(const Sampling& sampling, Directions<Real> directions, const Taps<Real>& taps,
                const Real* dots, Rows<Real> gradient);

  void (*find_tiles)(const Sampling& sampling, const Tiling& tiling,
                     const Positions<Real>& positions, TileSpans<Real>& spans);
};

template <class Real>
struct MoverKernels {
  // values[channel][point] = sum over corners of weight * pixel
  void (*gather)(const Taps<Real>& taps, const Source<Real>& source, Fetched<Real>& fetched,
                 Rows<Real> values);

  // dots[slot] += sum over channels of values[channel][point] * pixel
  void (*dot)(const Taps<Real>& taps, const Source<Real>& source, Fetched<Real>& fetched,
              Rows<Real> values, Real* dots);

  // Quicker forms, for the calls that has_boxes() picks. The second adds to `gradient`.
  void (*gather_boxes)(const Cells<Real>& cells, const Source<Real>& source, Rows<Real> values);
  void (*slope_of_boxes)(const Cells<Real>& cells, const Source<Real>& source, Rows<Real> values,
                         Rows<Real> gradient);

  // sums[offset + channel] += weight * rows[channel][point], point after point. A pixel has room
  // for a group of 1, 2, 4 or 8 channels. Outside corners land in kSparePixels from offset `spare`.
  void (*scatter)(const Taps<Real>& taps, const Addends<Real>& addends, int group, double* sums,
                  std::int64_t spare);

  // Rounds a line of such pixels into rows. It must be at least one vector long.
  void (*round_sums)(const double* sums, int count, int channels, int group, Rows<Real> rows);
};

template <class Real>
struct BagKernels {
  // Pools the segments [first, end), none of which has more than kPieceTerms terms.
  void (*pool)(const PoolJob<Real>& job, std::int64_t first, std::int64_t end);

  // products[term] = the term's row of job.source . row `bag` of grad_output, for [first, end)
  void (*dot)(const PoolJob<Real>& job, const Matrix& grad_output, std::int64_t bag,
              std::int64_t first, std::int64_t end, Real* products);
};

template <class Real>
struct KernelsFor {
  RowKernels<Real> rows;
  GeometryKernels<Real> geometry;
  MoverKernels<Real> movers;
  BagKernels<Real> bags;
};

struct Kernels {
  KernelsFor<float> float32;
  KernelsFor<double> float64;
  // gather, for interleaved pictures of float32 and of uint8. Null where there are no vectors.
  void (*gather_pixels)(const Taps<float>& taps, const Picture& picture);
  void (*gather_bytes)(const Cells<float>& cells, const Picture& picture);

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
