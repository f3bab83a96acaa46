// Everything but dlpack.h and vulkan.h, which need the headers of others.
#pragma once

#include "gridwarp/context.h"
#include "gridwarp/deformable_attention.h"
#include "gridwarp/device.h"
#include "gridwarp/embedding_bag.h"
#include "gridwarp/embedding_bags.h"
#include "gridwarp/error.h"
#include "gridwarp/grid_sample.h"
#include "gridwarp/parts.h"
#include "gridwarp/pixels.h"
#include "gridwarp/plan.h"
#include "gridwarp/quantized.h"
#include "gridwarp/tosa.h"
#include "gridwarp/version.h"
#include "gridwarp/view.h"
