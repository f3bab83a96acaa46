#include "gpu/sampling/backward-inl.h"

template void gridwarp::GRIDWARP_GPU::general_backward<double>(Queue&, const SamplingCall&);
