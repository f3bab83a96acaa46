// The CPU back end of the sampling operators.
#pragma once

#include <optional>

#include "core/prefilter.h"
#include "core/sampling.h"
#include "core/strided.h"
#include "cpu/machine.h"

namespace gridwarp::cpu {

void sample(const Sampling& sampling, const Image& input, const PointArray& output,
            const Machine& machine);

void sample_backward(const Sampling& sampling, const PointArray& grad_output, const Image& input,
                     const std::optional<Image>& grad_input,
                     const std::optional<PointArray>& grad_coordinates, const Machine& machine);

void prefilter(const Prefilter& prefilter, const Strided& array, const Machine& machine);

void pull_back(const Sampling& sampling, const PullBack& job, const Machine& machine);

}  // namespace gridwarp::cpu
