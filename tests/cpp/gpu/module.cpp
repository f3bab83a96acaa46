// Gives the harness to the Python tests.
#include "core/backend.h"
#include "harness.h"

extern "C" GRIDWARP_API gridwarp::Driver* harness_driver() { return gridwarp::harness::driver(); }
