#pragma once

#include <vector>

#include "conformance/cases.h"

namespace gridwarp::conformance {

// Those of embedding_bags, for the CPU.
std::vector<Case> tables_cases();

}  // namespace gridwarp::conformance
