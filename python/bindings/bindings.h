#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <vector>

#include "gridwarp/gridwarp.h"
#include "place.h"

namespace gridwarp::python {

// Options come as the named tuples of _options.py, each of which ends with `device`.
inline nanobind::handle device_in(const nanobind::tuple& fields) {
  return fields[fields.size() - 1];
}

// Reads (mode, padding_mode, align_corners, fill, ...), where fill holds one value or one for each
// channel.
struct SampleOptions : GridSampleOptions {
  explicit SampleOptions(const nanobind::tuple& fields);
  SampleOptions(const SampleOptions&) = delete;
  SampleOptions& operator=(const SampleOptions&) = delete;

 private:
  std::vector<double> fills_;
};

// A fill that `dtype` cannot hold, under nearest or label, where it would pass for a real label.
std::optional<double> saturating_fill(const GridSampleOptions& options, DType dtype);
void warn_if_fill_saturates(const GridSampleOptions& options, DType dtype);

// Reads the tuple (input, offsets, per_sample_weights).
Bags read_bags(const nanobind::tuple& arrays, const Place& place);

// Reads the tuple (mode, include_last_offset, padding_idx, scale_grad_by_freq, sparse, bits, ...).
EmbeddingBagOptions read_bag_options(const nanobind::tuple& fields);

// Reads (shapes, rank, points_per_level, ...), where shapes holds `rank` sizes for each level.
struct AttentionOptions : Pyramid {
  explicit AttentionOptions(const nanobind::tuple& fields);
  AttentionOptions(const AttentionOptions&) = delete;
  AttentionOptions& operator=(const AttentionOptions&) = delete;

 private:
  std::vector<Dims> shapes_;
  std::vector<std::int64_t> counts_;
};

// Makes the output if `out` is None.
nb::object grid_forward(nb::handle input, nb::handle grid, nb::handle directions,
                        const nb::tuple& fields, nb::handle out);

// Returns output, offset2bag, bag_size and max_indices, with None for those not needed. Beside the
// sizes, max_indices is empty instead.
nb::tuple bag_forward(nb::handle weight, const nb::tuple& arrays, const nb::tuple& fields,
                      bool need_sizes, bool need_winners);

nb::object tables_forward(const nb::tuple& weights, const nb::tuple& arrays,
                          const nb::tuple& fields);

void bind_deformable_attention(nanobind::module_& module);
void bind_devices(nanobind::module_& module);
void bind_embedding_bag(nanobind::module_& module);
void bind_grid_sample(nanobind::module_& module);
void bind_tables(nanobind::module_& module);
void bind_tosa(nanobind::module_& module);
void bind_pixels(nanobind::module_& module);
void bind_array_shortcut(nanobind::module_& module);
void bind_torch_devices(nanobind::module_& module);
void bind_torch_route(nanobind::module_& module);
void bind_native_patch(nanobind::module_& module);
void bind_python_patch(nanobind::module_& module);
void bind_conformance(nanobind::module_& module);

}  // namespace gridwarp::python
