#pragma once

#include <vector>

#include "conformance/cases.h"

namespace gridwarp::conformance {

std::vector<Case> attention_cases();

}  // namespace gridwarp::conformance
