#include "gpu/sampling/backward-inl.h"

template void gridwarp::GRIDWARP_GPU::general_backward<float>(Queue&, const SamplingCall&);
