#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "gridwarp/grid_sample.h"

namespace gridwarp::python {

// Reads the tuple (mode, padding_mode, align_corners, fill), where fill is a tuple of one value or
// of one for each channel.
struct SampleOptions : GridSampleOptions {
  explicit SampleOptions(const nanobind::tuple& fields);
  SampleOptions(const SampleOptions&) = delete;
  SampleOptions& operator=(const SampleOptions&) = delete;

 private:
  std::vector<double> fills_;
};

void bind_grid_sample(nanobind::module_& module);
void bind_conformance(nanobind::module_& module);

}  // namespace gridwarp::python
