#pragma once

#include "core/attention.h"
#include "cpu/machine.h"

namespace gridwarp::cpu {

void attend(const Attention& attention, const FeatureArray& output, const Machine& machine);

void attend_backward(const Attention& attention, const AttentionBackward& job,
                     const Machine& machine);

}  // namespace gridwarp::cpu
