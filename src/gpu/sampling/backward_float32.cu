#include "gpu/sampling/backward-inl.h"

template void gridwarp::GRIDWARP_GPU::backward<float>(Queue&, const BackwardCall&);
