// The quick reader, for pictures and for planar images and volumes.
//
// A box at an edge has weights of 0 for pixels that are not taps, which is right unless such a
// pixel is not finite. So an edge point whose result is not finite is done again by the general
// reader, and that takes care of points with a weight of NaN too.
#pragma once

#include "cpu/kernels/box_sums-inl.h"
#include "cpu/kernels/read_corners-inl.h"

namespace gridwarp::cpu::HWY_NAMESPACE {

template <class Real>
using BoxLoop = void (*)(const BoxJob<Real>&);

template <bool kIsSlope, class Real>
HWY_INLINE BoxLoop<Real> loop_for(const Sampling& sampling, const Planes<Real>& planes) {
  const DType dtype = planes.slice.array.dtype;
  const auto step = static_cast<int>(std::abs(planes.layout.stride(0)));
  assert(has_box_reader(dtype, kDTypeOf<Real>, sampling.taps_per_axis(), kIsSlope) &&
         sampling.rank > 1 && sampling.taps_per_axis() > 1);
  BoxLoop<Real> loop = nullptr;
  visit_filter(sampling.mode, [&]<class Filter>(Filter) {
    visit_common_type(dtype, [&]<class T>(T) {
      constexpr int kTaps = Filter::kTaps;
      if constexpr (kTaps > 1 && has_box_reader(kDTypeOf<T>, kDTypeOf<Real>, kTaps, kIsSlope)) {
        const auto choose = [&](auto size, auto layers) {
          if constexpr (kIsSlope) {
            loop = differentiate_pixels<T, size, kTaps, layers, Real>;
          } else {
            loop = gather_pixels<T, size, kTaps, layers, Real>;
          }
        };
        visit_up_to<most_pixel_step(kTaps)>(step, [&](auto size) {
          // With so little work in a layer, a loop over the layers would show.
          constexpr bool kIsPicture = kTaps == 2 && !kIsSlope && std::is_same_v<Real, float>;
          if constexpr (reads_pictures(kTaps) && (size == 1 || kIsPicture)) {
            if (sampling.rank == 2) return choose(size, Constant<1>());
          }
          choose(size, Constant<kTaps == 2 && size == 1 ? 2 : 0>());
        });
      }
    });
  });
  return loop;
}

template <class Real>
HWY_INLINE std::int64_t highest_offset(const Offset<Real>* offsets, int first, int end) {
  auto highest = load(offsets + first);
  for_each_vector<Real>(end - first, [&](int point) GRIDWARP_INLINE {
    highest = hn::Max(highest, load(offsets + first + point));
  });
  return hn::GetLane(hn::MaxOfLanes(Full<Offset<Real>>(), highest));
}

// No box of the block has a higher offset. As a rule, this spares a look at them all.
template <class Real>
HWY_INLINE std::int64_t bound_on_offsets(const Block<Real>& block, const Window& image) {
  const Taps<Real>& taps = block.taps;
  const std::int64_t last_item = taps.has_later_items ? taps.later_items[taps.points - 1] : 0;
  const int side = block.sampling.taps_per_axis();
  std::int64_t bound = std::max<std::int64_t>(last_item * image.item_stride, 0);
  for (int axis = 0; axis < block.sampling.rank; ++axis)
    bound += std::max<std::int64_t>((image.size[axis] - side) * image.stride[axis], 0);
  return bound;
}

// Runs a job in which the loads at offsets above `last` would pass the array's end. The vectors
// that have such an offset read a copy of their boxes.
template <class Real>
HWY_NOINLINE void run_near_end(BoxLoop<Real> loop, BoxJob<Real> job, int taps, int size,
                               const std::byte* end, std::int64_t last) {
  constexpr int kRowBytes = loaded_bytes<Real>(Cubic::kTaps * kMaxPixelStep * sizeof(Real));
  alignas(Real) std::byte pixels[kLanes<Real> * kMaxTaps * kMaxTaps * kRowBytes];
  Row<Offset<Real>> offsets;
  const BoxRows<Real> rows = job.rows;
  const int stride = kRowBytes / size;
  const int points = job.end;
  const auto run_up_to = [&](int point, const BoxRows<Real>& from) {
    job.rows = from;
    job.end = point;
    loop(job);
    job.first = point;
  };
  for (int point = 0; point < points; point += kLanes<Real>) {
    if (highest_offset<Real>(rows.offsets, point, point + 1) <= last) continue;
    run_up_to(point, rows);
    std::byte* to = pixels;
    for (int lane = point; lane < point + kLanes<Real>; ++lane) {
      offsets[lane] = (lane - point) * job.layers * taps * stride;
      for (int row = 0; row < job.layers * taps; ++row, to += kRowBytes) {
        const std::int64_t offset =
            rows.offsets[lane] + row % taps * rows.row_stride + row / taps * rows.layer_stride;
        const std::byte* const from = rows.start + offset * size;
        if (end - from >= kRowBytes) {
          std::memcpy(to, from, kRowBytes);
        } else {
          std::memset(to, 0, kRowBytes);
          std::memcpy(to, from, end - from);
        }
      }
    }
    run_up_to(point + kLanes<Real>, {pixels, offsets, stride, std::int64_t{taps} * stride});
  }
  run_up_to(points, rows);
}

// Runs the loop for each set of channels that one load has.
template <class Real>
HWY_INLINE void run_jobs(BoxLoop<Real> loop, const Block<Real>& block, const Boxes<Real>& boxes,
                         const Planes<Real>& planes, Rows<Real> values, Rows<Real> slopes) {
  const PointArray& array = planes.slice.array;
  const int size = array.element_size;
  const int taps = block.sampling.taps_per_axis();
  const int points = block.taps.points;
  const auto stride = [&](int axis) { return planes.layout.stride(axis); };
  const int layers = block.sampling.rank == 3 ? taps : 1;
  // From the start of a box to the end of its highest load.
  const std::int64_t reach =
      (std::max<std::int64_t>((taps - 1) * stride(1), 0) +
       std::max<std::int64_t>((layers - 1) * stride(2), 0)) *
          size +
      loaded_bytes<Real>(taps * static_cast<int>(std::abs(stride(0))) * size);
  std::int64_t highest = bound_on_offsets(block, planes.layout.window);
  bool is_exact = false;
  const int channels = planes.slice.channels;
  const int together =
      std::abs(array.channel_stride) == 1 && channels <= std::abs(stride(0)) ? channels : 1;
  const bool is_reversed = array.channel_stride < 0;
  for (int channel = 0; channel < channels; channel += together) {
    const std::int64_t lowest =
        (channel + (is_reversed ? together - 1 : 0)) * array.channel_stride +
        std::min<std::int64_t>((taps - 1) * stride(0), 0);
    const std::byte* const start = planes.slice.data() + lowest * size;
    const Rows<Real> rows = values.from_row(channel);
    const BoxJob<Real> job{.taps = block.taps,
                           .boxes = boxes,
                           .layout = planes.layout,
                           .rows = {start, boxes.offset, stride(1), stride(2)},
                           .layers = layers,
                           .channels = together,
                           .first = 0,
                           .end = points,
                           .values = is_reversed ? rows.reversed(together) : rows,
                           .slopes = slopes};
    const std::int64_t last =
        (planes.end - start - reach) >> std::countr_zero(static_cast<unsigned>(size));
    if (highest > last && !std::exchange(is_exact, true))
      highest = highest_offset<Real>(boxes.offset, 0, points);
    highest <= last ? loop(job) : run_near_end(loop, job, taps, size, planes.end, last);
  }
}

// Whether the results of the edges, in that many rows, are all finite.
template <class Real>
HWY_INLINE bool has_finite_edges(const Taps<Real>& taps, Rows<Real> results, int rows) {
  FiniteCheck<Real> check;
  for (int row = 0; row < rows; ++row) {
    for (const int point : taps.edges) check.take(load(results[row] + point));
  }
  return check.passes();
}

// Which points of an edge vector must be done again. Those whose box is just their taps are not,
// so that their bits are the same as in an interior vector.
template <class Real>
HWY_INLINE auto is_in_doubt(const Block<Real>& block, int point, Vec<Real> result) {
  using L = Simd<Real>;
  const auto is_suspect =
      hn::AndNot(hn::IsFinite(result), L::is_set(load(block.taps.covered + point)));
  if (L::none(is_suspect)) return is_suspect;
  const int taps = block.sampling.taps_per_axis();
  auto is_plain = is_suspect;
  for (int axis = 0; axis < block.sampling.rank; ++axis) {
    const auto first = load(block.taps.pixel[axis][0] + point);
    const auto highest = L::splat_offset(block.sampling.extent[axis] - taps);
    is_plain = L::both(is_plain, L::is_in_range(L::range_sign(first, highest)));
    for (int tap = 1; tap < taps; ++tap) {
      const auto pixel = load(block.taps.pixel[axis][tap] + point);
      is_plain = L::both(is_plain, L::is_equal(pixel, first + L::splat_offset(tap)));
    }
  }
  return hn::AndNot(is_plain, is_suspect);
}

// Adds the fill value, and replaces the results that are in doubt.
template <class Real>
HWY_NOINLINE void mend_edges(const Block<Real>& block, const Boxes<Real>& boxes,
                             const Planes<Real>& planes, Rows<Real> values) {
  using L = Simd<Real>;
  const bool with_fill = has_fill_value(block.sampling);
  for (int channel = 0; channel < planes.slice.channels && with_fill; ++channel) {
    for (const int point : block.taps.outsides)
      store(L::splat(planes.fill[channel]), values[channel] + point);
  }
  for (const int point : block.taps.edges) {
    Real again[kGroupChannels * kLanes<Real>];
    bool has_again = false;
    for (int channel = 0; channel < planes.slice.channels; ++channel) {
      const auto fill = L::splat(planes.fill[channel]);
      const auto inner = load(values[channel] + point);
      auto value = inner;
      if (with_fill) {
        value = L::select(L::is_set(load(boxes.reads_fill + point)),
                          hn::MulAdd(load(boxes.fill_weight + point), fill, inner), inner);
      }
      value = L::select(L::is_set(load(block.taps.covered + point)), value, fill);
      const auto is_suspect = is_in_doubt(block, point, inner);
      if (HWY_UNLIKELY(!L::none(is_suspect))) {
        if (!std::exchange(has_again, true))
          CornerReader<Real>(block, planes).gather(point, {again, kLanes<Real>});
        value = L::select(is_suspect, load(again + channel * kLanes<Real>), value);
      }
      store(value, values[channel] + point);
    }
  }
}

template <class Real>
void gather_boxes(const Block<Real>& block, const Boxes<Real>& boxes, const Planes<Real>& planes,
                  Rows<Real> values) {
  run_jobs<Real>(loop_for<false>(block.sampling, planes), block, boxes, planes, values, {});
  if (has_fill_value(block.sampling) ||
      !has_finite_edges(block.taps, values, planes.slice.channels))
    mend_edges(block, boxes, planes, values);
}

// Replaces the slopes that are in doubt.
template <class Real>
HWY_NOINLINE void mend_slopes(const Block<Real>& block, const Planes<Real>& planes,
                              Rows<Real> values, Rows<Real> slopes) {
  using L = Simd<Real>;
  const int rank = block.sampling.rank;
  for (const int point : block.taps.edges) {
    auto total = L::splat(0);  // not finite if any slope is not
    for (int axis = 0; axis < rank; ++axis)
      total = hn::MulAdd(L::splat(0), load(slopes[axis] + point), total);
    const auto is_suspect = is_in_doubt(block, point, total);
    if (L::none(is_suspect)) continue;
    Vec<Real> again[kMaxSpatialRank];
    CornerReader<Real>(block, planes).differentiate(point, values.from_column(point), again);
    for (int axis = 0; axis < rank; ++axis) {
      Real* const own = slopes[axis] + point;
      store(L::select(is_suspect, again[axis], load(own)), own);
    }
  }
}

template <class Real>
void slope_of_boxes(const Block<Real>& block, const Boxes<Real>& boxes, const Planes<Real>& planes,
                    Rows<Real> values, Rows<Real> slopes) {
  const int rank = block.sampling.rank;
  for_each_vector<Real>(block.taps.points, [&](int point) GRIDWARP_INLINE {
    for (int axis = 0; axis < kMaxSpatialRank; ++axis)
      store(Simd<Real>::splat(0), slopes[axis] + point);
  });
  run_jobs(loop_for<true>(block.sampling, planes), block, boxes, planes, values, slopes);
  if (!has_finite_edges(block.taps, slopes, rank)) mend_slopes(block, planes, values, slopes);
}

}  // namespace gridwarp::cpu::HWY_NAMESPACE
