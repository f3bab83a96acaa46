// Deformable attention on host arrays, for a device that has grid_sample alone.
#pragma once

#include "core/attention.h"
#include "gridwarp/context.h"

namespace gridwarp {

void compose_attention(const Attention& attention, const FeatureArray& output,
                       const Context& context);

void compose_attention_backward(const Attention& attention, const AttentionBackward& job,
                                const Context& context);

}  // namespace gridwarp
