// B-splines from their definition, with no table and no pole.
#pragma once

#include <span>

namespace gridwarp::reference {

// At x, and differentiated `order` times.
double b_spline(int degree, double x, int order);

// The coefficients of the spline that is 1 at pixel 0 and 0 at all others, from pixel 0 outward.
// Those beyond are too small for float64 to notice.
std::span<const double> impulse_coefficients(int degree);

}  // namespace gridwarp::reference
