// The prefilter of splines, with a thread for each line.
#include <utility>

#include "gpu/operators.h"
#include "gpu/sampling/elementwise.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

template <class Real>
struct FilterLines {
  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    std::int64_t at[kAxes] = {};
    if (!order.find(thread.overall(), at)) return;
    filter.template run<1>(reinterpret_cast<Real*>(starts.data) + offset_of_element(starts, at),
                           stride);
  }

  ElementOrder<std::int64_t> order;
  Array<std::int64_t> starts;  // the first pixel of each line
  std::int64_t stride;
  LineFilter<Real> filter;
};

template <class Real>
void filter_lines(Queue& queue, const Prefilter& prefilter, Strided array, int axis) {
  const LineFilter<Real> filter(prefilter, std::exchange(array.size[axis], 1));
  queue.launch_over(FilterLines<Real>{ElementOrder<std::int64_t>(array), Array<std::int64_t>(array),
                                      array.stride[axis], filter},
                    array.elements());
}

}  // namespace

void prefilter(Queue& queue, const Prefilter& prefilter, const Strided& array) {
  const auto filter = array.dtype == DType::float64 ? filter_lines<double> : filter_lines<float>;
  for (int axis = 0; axis < prefilter.rank; ++axis) {
    if (array.size[axis] > 1) filter(queue, prefilter, array, axis);
  }
}

}  // namespace gridwarp::GRIDWARP_GPU
