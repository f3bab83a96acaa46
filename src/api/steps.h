// The pixel functions, as steps of a back end. Most calls are one step, but a spline first needs
// its coefficients, and labels of another type than the input's are converted apart.
//
// The copies in between are calls of nearest at each point's own pixel. So they take any type and
// strides, extend an array by its boundary rule, and have a transpose.
#pragma once

#include <optional>

#include "core/backend.h"

namespace gridwarp {

// Of a spline's coefficients, with their margins. Spatial axes are in array order.
Dims coefficients_shape(const Sampling& sampling, std::int64_t batch);

class Steps {
 public:
  Steps(Backend& backend, const Sampling& sampling, bool prefilters)
      : backend_(backend), sampling_(sampling), prefilters_(prefilters && !sampling.is_empty()) {}

  // As those of Backend.
  void sample(const Image& input, const PointArray& output) const;
  void sample_backward(const PointArray& grad_output, const Image& input,
                       const std::optional<Image>& grad_input,
                       const std::optional<PointArray>& grad_coordinates) const;

  void find_coefficients(const Image& input, const Image& coefficients) const;

 private:
  void sample_and_convert(const Image& input, const PointArray& output) const;
  [[nodiscard]] Image take_coefficients(std::int64_t batch) const;
  [[nodiscard]] Image take_image(DType dtype, std::int64_t batch,
                                 const PerAxis<std::int64_t>& extent) const;
  void prefilter(const Image& coefficients, bool is_transposed) const;

  Backend& backend_;
  const Sampling& sampling_;
  bool prefilters_;
};

}  // namespace gridwarp
