// The prefilter of splines. A recursion waits for its last step, so many lines go side by side.
#include <algorithm>

#include "cpu/sampling.h"
#include "cpu/sampling/blocks.h"

namespace gridwarp::cpu {
namespace {

constexpr int kStripLines = 32;

// Otherwise a strip would be mostly empty, or larger than is fair for scratch.
constexpr std::int64_t kLeastLinesForStrips = 4;
constexpr std::int64_t kLongestStrip = 1 << 16;

// The points of `lines` are the lines, and its channels are the pixels of one.
template <class Real>
void filter_in_strips(const LineFilter<Real>& filter, const PointArray& lines, std::int64_t count,
                      std::int64_t length, const Machine& machine) {
  const RowKernels<Real>& kernels = machine.kernels.in<Real>().rows;
  const std::int64_t strip_size = length * kStripLines;
  const std::int64_t task_lines = divide_up(kTaskCost, strip_size) * kStripLines;
  const std::int64_t tasks = divide_up(count, task_lines);
  const Scratch<Real> strips(machine.threads.workers_for(tasks) * strip_size);
  machine.threads.parallel_for(tasks, [&](std::int64_t task, int worker) {
    const Rows<Real> strip{&strips[worker * strip_size], kStripLines};
    const std::int64_t end = std::min((task + 1) * task_lines, count);
    for_each_block(task * task_lines, end, kStripLines, [&](const Run& run) {
      if (run.count < kStripLines) std::fill_n(strip.data, strip_size, 0);
      for_each_slice(lines, 0, 0, length, kGroupChannels, [&](const Slice& pixels) {
        const Rows<Real> own = strip.from_row(pixels.first_channel);
        const Rows<Real> rows = kernels.read(pixels, only(run), own);
        for (int row = 0; row < pixels.channels && rows.data != own.data; ++row)
          std::copy_n(rows[row], run.count, own[row]);
      });
      filter.template run<kStripLines>(strip.data, kStripLines);
      for_each_slice(lines, 0, 0, length, kGroupChannels, [&](const Slice& pixels) {
        kernels.write(pixels, only(run), strip.from_row(pixels.first_channel));
      });
    });
  });
}

template <class Real>
void filter_axis(const Prefilter& prefilter, Strided array, int axis, const Machine& machine) {
  const std::int64_t length = std::exchange(array.size[axis], 1);
  const std::int64_t count = array.elements();
  const LineFilter<Real> filter(prefilter, length);
  const PointArray lines{.data = array.data,
                         .dtype = array.dtype,
                         .element_size = sizeof(Real),
                         .batch = 1,
                         .channel_stride = array.stride[axis],
                         .points = array.in_memory_order()};
  if (count >= kLeastLinesForStrips && length <= kLongestStrip)
    return filter_in_strips(filter, lines, count, length, machine);
  machine.threads.parallel_for(length < kTaskCost ? 1 : count, [&](std::int64_t task, int) {
    for (std::int64_t line = task; line < (length < kTaskCost ? count : task + 1); ++line) {
      filter.template run<1>(reinterpret_cast<Real*>(lines.data) + lines.points.offset_of(line),
                             lines.channel_stride);
    }
  });
}

}  // namespace

void prefilter(const Prefilter& prefilter, const Strided& array, const Machine& machine) {
  const auto filter = array.dtype == DType::float64 ? filter_axis<double> : filter_axis<float>;
  for (int axis = 0; axis < prefilter.rank; ++axis) {
    if (array.size[axis] > 1) filter(prefilter, array, axis, machine);
  }
}

}  // namespace gridwarp::cpu
