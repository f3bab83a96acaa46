#pragma once

#include "core/backend.h"

namespace gridwarp::cpu {

void run(const Work& work, const Context& context);

}  // namespace gridwarp::cpu
