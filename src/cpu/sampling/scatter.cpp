#include "cpu/sampling/scatter.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "cpu/sampling/blocks.h"
#include "cpu/sampling/tile_finder.h"

namespace gridwarp::cpu {
namespace {

template <class Real>
Tiling choose_tiling(const Sampling& sampling, std::int64_t items, const Machine& machine) {
  const Tiling tiling(sampling, items);
  return tiling.tiles > 1 && share_of_jumps<Real>(sampling, tiling, machine) > 0.125
             ? Tiling(sampling, items, /*is_scattered=*/true)
             : tiling;
}

// For a target that has its channels side by side too.
template <class Real>
void round_pixels(const double* sums, int group, std::int64_t count, int channels, Real* to,
                  std::int64_t step) {
  for (std::int64_t pixel = 0; pixel < count; ++pixel, sums += group, to += step) {
    if (channels == kMaxGroupChannels) {
      for (int channel = 0; channel < kMaxGroupChannels; ++channel)
        to[channel] = static_cast<Real>(sums[channel]);
    } else {
      for (int channel = 0; channel < std::min(channels, kMaxGroupChannels - 1); ++channel)
        to[channel] = static_cast<Real>(sums[channel]);
    }
  }
}

}  // namespace

template <class Real>
Scatter<Real>::Scatter(const Sampling& sampling, const PointArray& values, const Image& target,
                       const Machine& machine)
    : sampling_(sampling),
      values_(values),
      target_(target.array),
      machine_(machine),
      tiling_(choose_tiling<Real>(sampling, target_.batch, machine)),
      sources_(sampling.batch / target_.batch),
      parts_(divide_up(target_.batch, tiling_.stacked_items) * tiling_.groups * tiling_.tiles) {
  constexpr std::int64_t kTaskCost = 32 << 10;  // in elements moved; some microseconds
  const std::int64_t corners =
      tiling_.stacked_items * sources_ * sampling.points * sampling.corners() / tiling_.tiles;
  parts_per_task_ =
      tiling_.chunks > 1 ? 1 : divide_up(kTaskCost, tiling_.buffer_size + 4 * corners);
  const int workers =
      machine.threads.workers_for(divide_up(parts_, parts_per_task_) * tiling_.chunks);
  if (tiling_.tiles > 1) bins_ = Bins::sort<Real>(sampling, tiling_, machine);
  workers_ = Scratch<Worker>(workers);
  sums_ = Scratch<double>(tiling_.buffer_size *
                          (tiling_.chunks > 1 ? parts_ * tiling_.chunks : workers));
}

template <class Real>
void Scatter<Real>::run() {
  const Threads& threads = machine_.threads;
  const std::int64_t chunks = tiling_.chunks;
  const std::int64_t size = tiling_.buffer_size;
  if (chunks == 1) {
    threads.parallel_for(divide_up(parts_, parts_per_task_), [&](std::int64_t task, int worker) {
      double* const sums = &sums_[worker * size];
      const std::int64_t end = std::min((task + 1) * parts_per_task_, parts_);
      for (std::int64_t index = task * parts_per_task_; index < end; ++index) {
        const Part part = part_at(index);
        std::fill_n(sums, size, 0);
        if (tiling_.tiles == 1) {
          sum_chunk(part, 0, workers_[worker], sums);
        } else {
          sum_tile(part, workers_[worker], sums);
        }
        write(part, workers_[worker], sums);
      }
    });
    return;
  }

  threads.parallel_for(parts_ * chunks, [&](std::int64_t task, int worker) {
    double* const sums = &sums_[task * size];
    std::fill_n(sums, size, 0);
    sum_chunk(part_at(task / chunks), task % chunks, workers_[worker], sums);
  });
  constexpr std::int64_t kMergedAtOnce = 2048;
  const std::int64_t stretches = divide_up(size, kMergedAtOnce);
  threads.parallel_for(parts_ * stretches, [&](std::int64_t task, int /*worker*/) {
    const std::int64_t first = task % stretches * kMergedAtOnce;
    const std::int64_t count = std::min(kMergedAtOnce, size - first);
    double* const total = &sums_[task / stretches * chunks * size + first];
    for (std::int64_t chunk = 1; chunk < chunks; ++chunk) {
      std::transform(total, total + count, total + chunk * size, total, std::plus());
    }
  });
  threads.parallel_for(parts_, [&](std::int64_t index, int worker) {
    write(part_at(index), workers_[worker], &sums_[index * chunks * size]);
  });
}

template <class Real>
typename Scatter<Real>::Part Scatter<Real>::part_at(std::int64_t index) const {
  const std::int64_t tile = index % tiling_.tiles;
  const std::int64_t image = index / tiling_.tiles;
  const std::int64_t first_channel = image % tiling_.groups * tiling_.group_channels;
  const auto channels = static_cast<int>(
      std::min<std::int64_t>(tiling_.group_channels, sampling_.channels - first_channel));
  const std::int64_t item = image / tiling_.groups * tiling_.stacked_items;
  return {item,          std::min(tiling_.stacked_items, target_.batch - item),
          first_channel, channels,
          tile,          tiling_.window_of(sampling_, tile)};
}

// Packs the runs that reach the tile into full blocks.
template <class Real>
void Scatter<Real>::sum_tile(const Part& part, Worker& worker, double* sums) const {
  const int capacity = block_points(sampling_);
  for (std::int64_t item = part.item; item < part.item + sources_; ++item) {
    std::size_t runs = 0;
    int points = 0;
    const auto flush = [&] {
      add_block(part, item, {{worker.runs, runs}, points}, worker, sums);
      runs = 0;
      points = 0;
    };
    bins_.for_each_run(item, part.tile, [&](Run rest) {
      while (rest.count > 0) {
        const int count = std::min(rest.count, capacity - points);
        if (runs > 0 && worker.runs[runs - 1].first + worker.runs[runs - 1].count == rest.first) {
          worker.runs[runs - 1].count += count;
        } else {
          worker.runs[runs++] = {rest.first, count};
        }
        rest = {rest.first + count, rest.count - count};
        points += count;
        if (points == capacity) flush();
      }
    });
    if (points > 0) flush();
  }
}

template <class Real>
void Scatter<Real>::sum_chunk(const Part& part, std::int64_t chunk, Worker& worker,
                              double* sums) const {
  const std::int64_t points = part.items * sources_ * sampling_.points;
  const std::int64_t length = divide_up(points, tiling_.chunks * kBlockPoints) * kBlockPoints;
  const PointRange range{sampling_.points, block_points(sampling_), sampling_.points_run_on};
  range.for_each_block(chunk * length, std::min((chunk + 1) * length, points),
                       [&](std::int64_t item, const Run& run) {
                         add_block(part, part.item + item, only(run), worker, sums);
                       });
}

template <class Real>
void Scatter<Real>::add_block(const Part& part, std::int64_t item, const PointSet& points,
                              Worker& worker, double* sums) const {
  const KernelsFor<Real>& kernels = machine_.kernels.template in<Real>();
  const Taps<Real>& taps =
      worker.geometry.locate_and_weigh(sampling_, kernels, part.window, item, points);
  const Rows<Real> values = kernels.rows.read({values_, item, part.first_channel, part.channels},
                                              points, worker.values.rows());
  const std::int64_t start = (item - part.item) * part.window.item_stride;
  // A tile that is cut along x goes on in the next line of the points, if the map is smooth.
  const std::int64_t later =
      points.runs[0].first + (tiling_.count[0] > 1 ? sampling_.point_extent[0] : points.count);
  worker.geometry.expect_points(sampling_, item, {later, points.count});
  const std::uintptr_t upcoming =
      reinterpret_cast<std::uintptr_t>(values_.at(item, part.first_channel)) +
      later * values_.points.inner_stride() * values_.element_size;
  kernels.movers.scatter(
      taps, {values, part.channels, upcoming, values_.channel_stride * values_.element_size},
      tiling_.group_channels, sums + start, tiling_.spare - start);
}

// Rounds the sums into the target.
template <class Real>
void Scatter<Real>::write(const Part& part, Worker& worker, double* sums) const {
  const RowKernels<double>& rows = machine_.kernels.float64.rows;
  const PerAxis<std::int64_t>& extent = sampling_.extent;
  const PerAxis<std::int64_t>& origin = part.window.origin;
  const PerAxis<std::int64_t>& stride = part.window.stride;
  const int group = tiling_.group_channels;

  // Rows that follow each other in both the buffer and the image are written as one.
  PerAxis<std::int64_t> size = part.window.size;
  std::int64_t image_stride = 1;
  for (int axis = 1; axis < kMaxSpatialRank; ++axis) {
    image_stride *= extent[axis - 1];
    if (size[0] != image_stride || stride[axis] != image_stride * group) break;
    size[0] *= std::exchange(size[axis], 1);
  }

  const KernelsFor<Real>& kernels = machine_.kernels.template in<Real>();
  const bool is_direct = target_.dtype == kDTypeOf<Real> && target_.points.is_uniform();
  const std::int64_t step = target_.points.inner_stride();
  PointArray line = interleaved_array(sums, DType::float64, 1, size[0], group);
  for (std::int64_t item = 0; item < part.items; ++item) {
    const Slice target{target_, part.item + item, part.first_channel, part.channels};
    for (std::int64_t z = 0; z < size[2]; ++z) {
      for (std::int64_t y = 0; y < size[1]; ++y) {
        line.data = reinterpret_cast<std::byte*>(sums + item * tiling_.item_stride + z * stride[2] +
                                                 y * stride[1]);
        const std::int64_t start =
            ((origin[2] + z) * extent[1] + origin[1] + y) * extent[0] + origin[0];
        if (is_direct && step > 1 && target_.channel_stride == 1) {
          round_pixels(reinterpret_cast<double*>(line.data), group, size[0], part.channels,
                       reinterpret_cast<Real*>(target.data()) + start * step, step);
          continue;
        }
        if (is_direct && step == 1 && size[0] >= kernels.rows.lanes) {
          kernels.movers.round_sums(
              reinterpret_cast<double*>(line.data), static_cast<int>(size[0]), part.channels, group,
              {reinterpret_cast<Real*>(target.data()) + start, target_.channel_stride});
          continue;
        }
        if (group == 1) {  // Already a row, so it needs no buffer and can go in one piece.
          rows.write(target, only({start, static_cast<int>(size[0])}),
                     {reinterpret_cast<double*>(line.data), 0});
          continue;
        }
        for_each_block(0, size[0], kBlockPoints, [&](const Run& run) {
          const Rows<double> values = rows.read({line, 0, 0, group}, only(run), worker.rows.rows());
          rows.write(target, only({start + run.first, run.count}), values);
        });
      }
    }
  }
}

template class Scatter<float>;
template class Scatter<double>;

}  // namespace gridwarp::cpu
