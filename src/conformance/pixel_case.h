// One case of the pixel functions. Coordinates lie on a binary lattice, so that ties are common and
// every way to compute a position is exact.
#pragma once

#include <algorithm>
#include <optional>

#include "conformance/array.h"
#include "conformance/cases.h"
#include "gridwarp/pixels.h"

namespace gridwarp::conformance {

enum class MapKind : std::uint8_t {
  points,
  displacement,
  affine,
  projective,
  affine_displaced,
  projective_displaced
};

struct PixelCase {
  [[nodiscard]] Failures run(std::span<const Target> targets) const;

  [[nodiscard]] int rank() const { return input_shape.size() - 2; }
  [[nodiscard]] bool has_matrix() const { return kind >= MapKind::affine; }
  [[nodiscard]] bool has_coordinates() const {
    return kind != MapKind::affine && kind != MapKind::projective;
  }

  [[nodiscard]] bool is_projective() const {
    return kind == MapKind::projective || kind == MapKind::projective_displaced;
  }
  [[nodiscard]] std::int64_t positions_batch() const {
    return std::max(has_coordinates() ? coordinate_batch : 1, has_matrix() ? matrix_batch : 1);
  }

  [[nodiscard]] Dims coordinates_shape(std::int64_t batch) const {
    Dims shape{batch};
    for (const std::int64_t side : size) shape.push_back(side);
    shape.push_back(rank());
    return shape;
  }

  std::uint64_t seed = 0;
  MapKind kind = MapKind::points;
  Mode mode = Mode::linear;
  Padding padding = Padding::zeros;
  Indexing indexing = Indexing::xy;
  DType data_type = DType::float32;
  DType coordinate_type = DType::float32;
  DType matrix_type = DType::float32;
  Dims input_shape{};
  Dims size{};
  std::int64_t coordinate_batch = 1;
  std::int64_t matrix_batch = 1;
  Layout layout = Layout::contiguous;
  Layout coordinate_layout = Layout::contiguous;
  double reach = 1;  // of the coordinates, in pixels
  bool non_finite = false;
  int directions = 0;
  bool is_critical = false;  // whole vectors of equal points, at each critical_position() in turn
  bool has_nan_fill = false;
  bool is_common = false;  // then it has no fill, no directions and no float64
  Cutoff cutoff = Cutoff::none;
  bool prefilter = true;
  std::optional<DType> result_type{};
};

}  // namespace gridwarp::conformance
