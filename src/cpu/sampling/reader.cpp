#include "cpu/sampling/reader.h"

#include <numeric>

namespace gridwarp::cpu {
namespace {

constexpr std::int64_t kLeastCopiedChannels = 8;
constexpr std::int64_t kLeastReadsPerPixel = 2;
constexpr std::int64_t kMaxCopyBytes = 32 << 20;
constexpr std::int64_t kMaxPlanarCopyBytes = 2 << 20;  // it pays only within the cache
constexpr std::int64_t kWaveBytesPerThread = 512 << 10;

}  // namespace

template <class Real>
Reader<Real>::Reader(const Sampling& sampling, const Image& input, const Machine& machine,
                     bool whole_batch, bool may_copy)
    : sampling_(sampling),
      input_(input),
      machine_(machine),
      whole_batch_(whole_batch),
      image_(input.array),
      window_(whole_image(sampling, input)),
      wave_items_(sampling.batch) {
  if (may_copy) plan_copy();
  const std::int64_t fills = sampling.channel_fill.empty() ? kGroupChannels : sampling.channels;
  fill_ = Scratch<Real>(fills);
  for (std::int64_t channel = 0; channel < fills; ++channel) {
    fill_[channel] = static_cast<Real>(sampling.fill_of(channel));
  }
  std::int64_t tasks = sampling_blocks(wave_items_).tasks();
  if (copy_.data() != nullptr) tasks = std::max(tasks, copying_blocks(wave_items_).tasks());
  workers_ = Scratch<Worker>(machine.threads.workers_for(tasks));
}

template <class Real>
Blocks Reader<Real>::sampling_blocks(std::int64_t items) const {
  const std::int64_t cost = sampling_.channels * sampling_.corners();
  return {whole_batch_ ? 1 : items,
          {sampling_.points, block_points(sampling_), sampling_.points_run_on && !whole_batch_},
          whole_batch_ ? cost * items : cost};
}

template <class Real>
Blocks Reader<Real>::copying_blocks(std::int64_t items) const {
  return {std::min(items, input_.array.batch),
          {sampling_.pixels(), kBlockPoints, false},
          sampling_.channels};
}

template <class Real>
void Reader<Real>::plan_copy() {
  const PointArray& array = input_.array;
  const std::int64_t channels = sampling_.channels;
  const std::int64_t pixels = sampling_.pixels();
  const std::int64_t item_bytes = pixels * channels * std::int64_t{sizeof(Real)};
  const std::int64_t reads =
      sampling_.points * (sampling_.batch / array.batch) * sampling_.corners();
  const bool is_ready = array.dtype == kDTypeOf<Real> && array.channel_stride == 1;
  if (is_ready || reads < kLeastReadsPerPixel * pixels) return;
  const bool is_planar = channels < kLeastCopiedChannels;
  if (is_planar &&
      (array.dtype == kDTypeOf<Real> || !has_boxes(sampling_) || item_bytes > kMaxPlanarCopyBytes))
    return;

  const std::int64_t wave_bytes =
      std::min(kWaveBytesPerThread * machine_.threads.count(), kMaxCopyBytes);
  // Which points share a vector decides the path that they take. So a wave must end where a block
  // does, or the number of threads would move the blocks.
  const std::int64_t block = block_points(sampling_);
  const std::int64_t unit = sampling_.points_run_on ? block / std::gcd(block, sampling_.points) : 1;
  const std::int64_t units = std::max<std::int64_t>(wave_bytes / item_bytes / unit, 1);
  const std::int64_t items = whole_batch_ ? array.batch : std::min(units * unit, array.batch);
  if (items * item_bytes > kMaxCopyBytes) return;

  if (array.batch > 1) wave_items_ = items;
  copy_ = Scratch<Real>(items * pixels * channels);
  image_ = interleaved_array(copy_.data(), kDTypeOf<Real>, items, pixels, channels);
  if (is_planar) {
    image_.channel_stride = pixels;
    image_.points = FlatAxes().within(pixels, 1);
  }
  const std::int64_t step = is_planar ? 1 : channels;
  window_.item_stride = image_.batch_stride;
  window_.stride = {step, step * sampling_.extent[0],
                    step * sampling_.extent[0] * sampling_.extent[1]};
}

template <class Real>
void Reader<Real>::copy_wave(std::int64_t items) {
  const RowKernels<Real>& rows = machine_.kernels.template in<Real>().rows;
  copying_blocks(items).run(machine_.threads, [&](std::int64_t item, Run run, int worker) {
    for_each_group(sampling_.channels, [&](std::int64_t channel, int count) {
      const Rows<Real> values = rows.read({input_.array, first_item_ + item, channel, count},
                                          only(run), workers_[worker].values.rows());
      rows.write({image_, item, channel, count}, only(run), values);
    });
  });
}

template class Reader<float>;
template class Reader<double>;

}  // namespace gridwarp::cpu
