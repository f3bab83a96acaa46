#include "cpu/sampling/pass.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string_view>

#include "cpu/sampling/block_packer.h"

namespace gridwarp::cpu {
namespace {

using Order = CpuStrategy::Order;
using Accumulator = CpuStrategy::Accumulator;

void log(const Schedule& schedule, const Call& call, DType real) {
  static const char* const setting = std::getenv("GRIDWARP_LOG");  // NOLINT(concurrency-mt-unsafe)
  if (setting == nullptr || std::string_view(setting) != "strategy") return;
  const std::string line = std::string("gridwarp: cpu ") +
                           (call.is_forward() ? "forward " : "backward ") +
                           std::string(name_of(real)) + ' ' + name_of(schedule) +
                           " tiles=" + std::to_string(schedule.tiling.tiles()) +
                           " chunks=" + std::to_string(schedule.chunks) +
                           " stack=" + std::to_string(schedule.stack) + '\n';
  std::fputs(line.c_str(), stderr);  // NOLINT(cert-err33-c)
}

template <class Real>
Schedule schedule_for(const Call& call, const Machine& machine) {
  const auto jumps = [&](const Tiling& tiling) {
    return share_of_jumps<Real>(call, tiling, machine);
  };
  const Schedule schedule =
      choose(call, kDTypeOf<Real>, machine.threads.count(), std::cref(jumps), machine.probe);
  if (machine.probe != nullptr) machine.probe->ran_on_cpu.push_back(schedule);
  log(schedule, call, kDTypeOf<Real>);
  return schedule;
}

}  // namespace

template <class Real>
Pass<Real>::Pass(const Call& call, const Machine& machine)
    : call_(call),
      machine_(machine),
      kernels_(machine.kernels.in<Real>()),
      schedule_(schedule_for<Real>(call_, machine)),
      reader_(call_, schedule_, machine) {
  if (schedule_.stack > 1) call_.join_items();
  if (schedule_.order != Order::given) order_.emplace(schedule_, machine.threads);
  if (schedule_.order == Order::sorted)
    sorted_.emplace(call_, schedule_.batch_blocks * kBlockPoints, machine);
  const Call wave = call_.items(0, schedule_.wave_items);
  std::int64_t tasks = blocks_of(wave).tasks();
  if (call_.grad_input) {
    tasks = divide_up(parts_of(wave), parts_per_task()) * schedule_.chunks;
    const std::int64_t count = schedule_.chunks > 1 ? tasks : machine.threads.workers_for(tasks);
    sums_.reserve(count);
    while (std::ssize(sums_) < count)
      sums_.emplace_back(call_.sampling, schedule_, machine.kernels);
  }
  workers_ = Scratch<Worker<Real>>(
      order_ ? machine.threads.count() : machine.threads.workers_for(tasks), Pages::small);
}

template <class Real>
Blocks Pass<Real>::blocks_of(const Call& wave) const {
  const Sampling& sampling = wave.sampling;
  const std::int64_t cost = sampling.channels * sampling.corners();
  if (wave.sums_slopes())
    return {1, sampling.points, cost * sampling.batch, schedule_.block_points};
  return {sampling.batch, sampling.points, cost, schedule_.block_points, schedule_.stack};
}

// By stack, then by slab, and then by tile. An order has one more tile, for points outside.
template <class Real>
std::int64_t Pass<Real>::parts_of(const Call& wave) const {
  return divide_up(wave.input.array.batch, schedule_.stack) *
         divide_up(wave.sampling.channels, schedule_.slab_channels) *
         (order_ ? schedule_.tiling.tiles() + 1 : 1);
}

template <class Real>
std::int64_t Pass<Real>::parts_per_task() const {
  const Sampling& sampling = call_.sampling;
  if (order_ || schedule_.chunks > 1 || call_.shares_image()) return 1;
  return divide_up(kTaskCost, schedule_.stack *
                                  (sampling.pixels() + sampling.points * sampling.corners()) *
                                  schedule_.slab_channels);
}

template <class Real>
void Pass<Real>::run() {
  const std::int64_t batch = call_.sampling.batch;
  for (std::int64_t first = 0; first < batch; first += schedule_.wave_items) {
    const Call wave = call_.items(first, std::min(schedule_.wave_items, batch - first));
    reader_.open(wave);
    if (order_) {
      run_batches(wave);
    } else {
      wave.grad_input ? sum_parts(wave, true) : read_blocks(wave);
    }
  }
}

// NOLINTBEGIN(bugprone-unchecked-optional-access): these are reached only with an order or a
// gradient

template <class Real>
void Pass<Real>::run_batches(const Call& wave) {
  const std::int64_t blocks = Blocks(wave.sampling.batch, wave.sampling.points, 0).count();
  for (std::int64_t first = 0; first < blocks; first += schedule_.batch_blocks) {
    const std::int64_t end = std::min(first + schedule_.batch_blocks, blocks);
    order_->sort(wave, first, end, machine_, workers_.data());
    if (!sorted_) {
      sum_parts(wave, first == 0);
      continue;
    }
    const std::int64_t end_point = std::min(end * kBlockPoints, wave.sampling.points);
    const Call sorted = sorted_->copy_in(wave, first * kBlockPoints, end_point, order_->ranks());
    sorted.grad_input ? sum_parts(sorted, first == 0) : read_blocks(sorted);
    sorted_->copy_out(wave, first * kBlockPoints, end_point, order_->ranks());
  }
}

// Forward, or the gradient of the coordinates alone.
template <class Real>
void Pass<Real>::read_blocks(const Call& wave) {
  blocks_of(wave).run(machine_.threads, [&](std::int64_t item, const Run& run, int index) {
    Worker<Real>& worker = workers_[index];
    if (!wave.is_forward())
      return static_cast<void>(run_backward(wave, item, only(run), {nullptr, 0, 0, true}, worker));
    const Block<Real> block =
        worker.locator.locate(wave, kernels_, item, only(run), reader_.request(worker));
    reader_.gather(wave, block, item, run, worker);
  });
}

template <class Real>
void Pass<Real>::sum_parts(const Call& wave, bool is_first_batch) {
  const Threads& threads = machine_.threads;
  const std::int64_t parts = parts_of(wave);
  const std::int64_t chunks = schedule_.chunks;
  if (chunks == 1) {
    const std::int64_t each = parts_per_task();
    return threads.parallel_for(divide_up(parts, each), [&](std::int64_t task, int worker) {
      for (std::int64_t part = task * each; part < std::min((task + 1) * each, parts); ++part)
        sum_part(wave, part, 0, is_first_batch, sums_[worker], workers_[worker]);
    });
  }
  threads.parallel_for(parts * chunks, [&](std::int64_t task, int worker) {
    sum_part(wave, task / chunks, task % chunks, true, sums_[task], workers_[worker]);
  });
  threads.parallel_for(parts, [&](std::int64_t part, int /*worker*/) {
    for (std::int64_t chunk = 1; chunk < chunks; ++chunk)
      sums_[part * chunks].merge(sums_[part * chunks + chunk]);
    sums_[part * chunks].finish(false);
  });
}

template <class Real>
void Pass<Real>::sum_part(const Call& wave, std::int64_t index, std::int64_t chunk,
                          bool is_first_batch, TileSums<Real>& sums, Worker<Real>& worker) const {
  const Sampling& sampling = wave.sampling;
  const std::int64_t tiles = order_ ? schedule_.tiling.tiles() + 1 : 1;
  const std::int64_t slabs = divide_up(sampling.channels, schedule_.slab_channels);
  const std::int64_t tile = index % tiles;
  const std::int64_t channel = index / tiles % slabs * schedule_.slab_channels;
  const std::int64_t item = index / tiles / slabs * schedule_.stack;
  const Duty duty{&sums, channel, std::min(channel + schedule_.slab_channels, sampling.channels),
                  wave.grad_coordinates && channel == 0};
  if (tile == schedule_.tiling.tiles()) {
    if (duty.has_slopes) std::ignore = add_tile(wave, tile, {nullptr, 0, 0, true}, worker);
    return;
  }
  const Part part{&*wave.grad_input,
                  item,
                  std::min(schedule_.stack, wave.input.array.batch - item),
                  channel,
                  static_cast<int>(duty.end_channel - channel),
                  schedule_.tiling.window_of(sampling, tile)};
  const std::int64_t items = wave.shares_image() ? sampling.batch : part.items;
  const std::int64_t points =
      order_ ? order_->points_in(tile) : items / part.items * sampling.points;
  if (points == 0 && !is_first_batch) return;

  const auto try_with = [&](Accumulator accumulator) {
    sums.start(part, accumulator, points);
    if (order_) return add_tile(wave, tile, duty, worker);
    const Blocks blocks(items, sampling.points, 0, schedule_.block_points, schedule_.stack);
    bool is_precise = true;
    blocks.for_each(
        blocks.count() * chunk / schedule_.chunks, blocks.count() * (chunk + 1) / schedule_.chunks,
        [&](std::int64_t later, const Run& run) {
          is_precise = is_precise && run_backward(wave, item + later, only(run), duty, worker);
        });
    return is_precise;
  };
  if (!try_with(schedule_.accumulator)) try_with(Accumulator::float64);
  if (schedule_.chunks == 1) sums.finish(!is_first_batch);
}

// A point that crosses into other tiles is added by each of them. Its first tile gives its slope.
template <class Real>
bool Pass<Real>::add_tile(const Call& wave, std::int64_t tile, Duty duty,
                          Worker<Real>& worker) const {
  bool is_precise = true;
  const auto take = [&](std::int64_t item, const PointSet& points) {
    is_precise = is_precise && run_backward(wave, item, points, duty, worker);
  };
  BlockPacker packer(wave, schedule_.block_points, take);
  const auto take_bin = [&](std::int64_t bin) { order_->for_each_run(bin, std::ref(packer)); };
  for (int crossing = 0; crossing < kBinsPerTile; ++crossing)
    take_bin(tile * kBinsPerTile + crossing);
  packer.flush();
  duty.has_slopes = false;
  if (duty.sums != nullptr) schedule_.tiling.for_each_guest_bin(tile, take_bin);
  packer.flush();
  return is_precise;
}

// Returns false, with nothing done, if the sums would drift.
template <class Real>
bool Pass<Real>::run_backward(const Call& wave, std::int64_t item, const PointSet& points,
                              Duty duty, Worker<Real>& worker) const {
  const Sampling& sampling = wave.sampling;
  const Block<Real> block = worker.locator.locate(
      wave, kernels_, item, points, duty.has_slopes ? reader_.request(worker) : std::nullopt);
  if (duty.sums != nullptr && !duty.sums->has_precision_for(block)) return false;
  const std::int64_t end_item = wave.sums_slopes() ? sampling.batch : item + 1;
  // The reader and the sums share the values if they take them in the same form.
  for (const bool is_by_point : {false, true}) {
    const bool has_slopes = duty.has_slopes && schedule_.reads_by_point == is_by_point;
    const bool has_sums = duty.sums != nullptr && duty.sums->adds_by_point() == is_by_point;
    if (!has_slopes && !has_sums) continue;
    const auto take = [&](const Slice& slice) {
      const Rows<Real> values = is_by_point
                                    ? read_by_point(slice, points, worker)
                                    : kernels_.rows.read(slice, points, worker.values.rows());
      if (has_slopes)
        add_slopes(block, slice, values, slice.item == item && slice.first_channel == 0, worker);
      if (has_sums && slice.first_channel == duty.first_channel) duty.sums->add(block, values);
    };
    for (std::int64_t summed = item; summed < end_item; ++summed) {
      for_each_slice(wave.values, summed, duty.first_channel,
                     has_slopes ? sampling.channels : duty.end_channel,
                     is_by_point ? schedule_.slab_channels : kGroupChannels, take);
    }
  }
  if (!duty.has_slopes) return true;
  kernels_.geometry.scale_slopes(block, worker.slopes.rows());
  kernels_.rows.write({*wave.grad_coordinates, item, 0, sampling.rank}, points,
                      worker.slopes.rows());
  return true;
}

// NOLINTEND(bugprone-unchecked-optional-access)

// Each slice is summed on its own first, since one long chain of additions would drift.
template <class Real>
void Pass<Real>::add_slopes(const Block<Real>& block, const Slice& slice, Rows<Real> values,
                            bool is_first, Worker<Real>& worker) const {
  const Rows<Real> sums = worker.slopes.rows();
  const Rows<Real> own = is_first ? sums : worker.later_slopes.rows();
  reader_.find_slopes(block, slice, values, worker.boxes, own);
  for (int axis = 0; axis < block.sampling.rank && !is_first; ++axis)
    std::transform(own[axis], own[axis] + block.taps.points, sums[axis], sums[axis], std::plus());
}

// Pads both the channels and the points with zeros.
template <class Real>
Rows<Real> Pass<Real>::read_by_point(const Slice& slice, const PointSet& points,
                                     Worker<Real>& worker) const {
  const int lanes = kernels_.rows.lanes;
  const int width = padded_channels(slice.channels);
  const Rows<Real> buffer = worker.values_by_point.rows(width);
  const bool is_padded = width > slice.channels;
  const Rows<Real> rows = is_padded ? buffer : rows_by_point(slice, points, lanes, buffer);
  if (rows.data != buffer.data) return rows;
  for (int point = 0; point < points.count && is_padded; ++point)
    std::fill_n(rows[point + 1] - kChannelMultiple, kChannelMultiple, 0);
  kernels_.rows.read_by_point(slice, points, rows);
  std::fill(rows[points.count], rows[divide_up(points.count, lanes) * lanes], 0);
  return rows;
}

template class Pass<float>;
template class Pass<double>;

}  // namespace gridwarp::cpu
