#include "gpu/sampling/elementwise.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

template <class Word>
struct Clear {
  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    std::int64_t at[kAxes] = {};
    if (order.find(thread.overall(), at))
      reinterpret_cast<Word*>(array.data)[offset_of_element(array, at)] = 0;
  }

  ElementOrder<std::int64_t> order;
  Array<std::int64_t> array;
};

}  // namespace

void clear(Queue& queue, const Strided& array) {
  const int size = size_of(array.dtype);
  if (array.elements() == 0) return;
  if (array.span() == array.elements()) {
    return queue.zero(array.data + array.lowest() * size, array.elements() * size);
  }
  visit_word(size, [&](auto word) {
    queue.launch_over(
        Clear<decltype(word)>{ElementOrder<std::int64_t>(array), Array<std::int64_t>(array)},
        array.elements());
  });
}

}  // namespace gridwarp::GRIDWARP_GPU
