#include "cpu/sampling/reader.h"

#include "core/strided.h"
#include "cpu/sampling/copy.h"

namespace gridwarp::cpu {

template <class Real>
InputReader<Real>::InputReader(const Call& call, const Schedule& schedule, const Machine& machine)
    : machine_(machine),
      kernels_(machine.kernels.in<Real>()),
      schedule_(schedule),
      is_forward_(call.is_forward()),
      has_scatter_(call.grad_input),
      has_channel_fill_(!call.sampling.channel_fill.empty()),
      layout_(call.sampling, call.input) {
  const Sampling& sampling = call.sampling;
  const PointArray& array = call.input.array;
  end_ = array.data + (strided_image(sampling, call.input).highest() + 1) * array.element_size;
  const std::int64_t fills = has_channel_fill_ ? sampling.channels : schedule.slab_channels;
  fill_ = Scratch<Real>(fills);
  for (std::int64_t channel = 0; channel < fills; ++channel)
    fill_[channel] = static_cast<Real>(sampling.fill_of(channel));
  if (sampling.mode == Mode::nearest) {
    fill_pixel_ = Scratch<std::byte>(sampling.channels * array.element_size);
    visit_any(array.dtype, [&]<class T>(T) {
      for (std::int64_t channel = 0; channel < sampling.channels; ++channel)
        reinterpret_cast<T*>(fill_pixel_.data())[channel] = narrow<T>(sampling.fill_of(channel));
    });
  }
  if (schedule_.reads_copy()) {
    const std::int64_t size =
        std::min(schedule.wave_items, array.batch) * sampling.pixels() * sampling.channels;
    staged_ = Scratch<Real>(size);
    end_ = reinterpret_cast<const std::byte*>(staged_.data() + size);
  }
}

template <class Real>
void InputReader<Real>::open(const Call& wave) {
  const Sampling& sampling = wave.sampling;
  image_ = wave.input;
  if (schedule_.reads_copy()) {
    const std::int64_t items = wave.input.array.batch;
    const std::int64_t channels = sampling.channels;
    const auto array_of = schedule_.reads_boxes() ? planar_array : interleaved_array;
    image_ =
        dense_image(array_of(staged_.data(), kDTypeOf<Real>, items, sampling.pixels(), channels),
                    sampling.extent);
    copy_points<Real>(wave.input.array, image_.array, channels, sampling.pixels(), machine_);
  }
  layout_ = BoxLayout(sampling, image_);
}

template <class Real>
Planes<Real> InputReader<Real>::planes_for(const Slice& slice) const {
  return {{image_.array, slice.item, slice.first_channel, slice.channels},
          layout_,
          fill_.data() + (has_channel_fill_ ? slice.first_channel : 0),
          end_};
}

template <class Real>
void InputReader<Real>::gather(const Call& wave, const Block<Real>& block, std::int64_t item,
                               const Run& run, Worker<Real>& worker) const {
  if (wave.sampling.mode == Mode::nearest && schedule_.reads_boxes())
    return copy_nearest(wave, worker.boxes, fill_pixel_.data(), end_, item, run);
  if (wave.sampling.mode == Mode::label) return vote_for_labels(wave, block, kernels_, item, run);
  const std::int64_t channels = wave.sampling.channels;
  if (schedule_.reads_by_point) {
    return for_each_slice(
        wave.values, item, 0, channels, schedule_.slab_channels, [&](const Slice& target) {
          const Rows<Real> values = rows_by_point(target, only(run), kernels_.rows.lanes,
                                                  worker.values_by_point.rows(target.channels));
          kernels_.corners.by_point.gather(block, planes_for(target), values);
          kernels_.rows.write_by_point(target, only(run), values);
        });
  }
  for_each_slice(wave.values, item, 0, channels, kGroupChannels, [&](const Slice& target) {
    const Rows<Real> values =
        rows_for(target, only(run), kernels_.rows.lanes, worker.values.rows());
    if (schedule_.reads_boxes()) {
      kernels_.boxes.gather(block, worker.boxes, planes_for(target), values);
    } else {
      kernels_.corners.by_channel.gather(block, planes_for(target), values);
    }
    kernels_.rows.write(target, only(run), values);
  });
}

template <class Real>
void InputReader<Real>::find_slopes(const Block<Real>& block, const Slice& slice, Rows<Real> values,
                                    const Boxes<Real>& boxes, Rows<Real> slopes) const {
  if (schedule_.reads_boxes()) {
    kernels_.boxes.slope(block, boxes, planes_for(slice), values, slopes);
  } else {
    const GeneralReader<Real>& reader =
        schedule_.reads_by_point ? kernels_.corners.by_point : kernels_.corners.by_channel;
    reader.slope(block, planes_for(slice), values, slopes);
  }
}

template class InputReader<float>;
template class InputReader<double>;

}  // namespace gridwarp::cpu
