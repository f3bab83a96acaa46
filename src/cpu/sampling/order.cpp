#include "cpu/sampling/order.h"

#include <algorithm>

namespace gridwarp::cpu {
namespace {

constexpr std::int64_t kLeastChunkPoints = 8 << 10;

}  // namespace

PointOrder::PointOrder(const Schedule& schedule, const Threads& threads)
    : tiling_(schedule.tiling),
      has_runs_(schedule.order == CpuStrategy::Order::runs),
      sort_(threads.workers_for(schedule.batch_blocks * kBlockPoints /
                                std::max(kLeastChunkPoints, tiling_.bins())),
            tiling_.bins()),
      chunks_(sort_.chunks()) {
  // There may be a run for each point, but as a rule few pages of that room are ever touched.
  const Pages pages = has_runs_ ? Pages::small : Pages::huge;
  const std::int64_t points = schedule.batch_blocks * kBlockPoints;
  bins_ = Scratch<std::uint32_t>(points, pages);
  runs_ = Scratch<PackedRun>(has_runs_ ? points : 0, pages);
  sorted_runs_ = Scratch<PackedRun>(has_runs_ ? points : 0, pages);
}

template <class Real>
void PointOrder::sort(const Call& wave, std::int64_t first, std::int64_t end,
                      const Machine& machine, Worker<Real>* workers) {
  const KernelsFor<Real>& kernels = machine.kernels.in<Real>();
  const Blocks blocks(wave.sampling.batch, wave.sampling.points, 0);
  first_block_ = first;
  item_blocks_ = divide_up(wave.sampling.points, kBlockPoints);
  machine.threads.parallel_for(sort_.chunks(), [&](std::int64_t chunk, int worker) {
    Locator<Real>& locator = workers[worker].locator;
    const auto start_of = [&](std::int64_t which) {
      return (end - first) * which / sort_.chunks();
    };
    std::int64_t start = start_of(chunk) * kBlockPoints;
    std::int64_t next = start;
    blocks.for_each(first + start_of(chunk), first + start_of(chunk + 1),
                    [&](std::int64_t item, const Run& run) {
                      const Offset<Real>* const bins = locator.find_bins(
                          locator.locate(wave, kernels, item, only(run)), kernels, tiling_);
                      if (has_runs_) {
                        PointList ends;
                        kernels.geometry.find_changes(bins, run.count, ends);
                        ends.points[ends.count++] = static_cast<std::int16_t>(run.count);
                        for (int from = 0; const int to : ends) {
                          bins_[next] = static_cast<std::uint32_t>(bins[from]);
                          runs_[next++] = {static_cast<std::uint32_t>(start + from), to - from};
                          from = to;
                        }
                      } else {
                        std::copy_n(bins, run.count, &bins_[next]);
                        next += run.count;
                      }
                      start += kBlockPoints;
                    });
    chunks_[chunk] = {start_of(chunk) * kBlockPoints, next};
  });

  std::uint32_t* const bins = bins_.data();
  const auto for_each_in = [&](int chunk, const auto& visit) {
    for (auto [at, stop] = chunks_[chunk]; at < stop; ++at) visit(bins[at], at);
  };
  if (has_runs_) {
    sort_.run(machine.threads, for_each_in,
              [this](std::int64_t at, std::int64_t rank) { sorted_runs_[rank] = runs_[at]; });
  } else {
    sort_.run(machine.threads, for_each_in, [bins](std::int64_t at, std::int64_t rank) {
      bins[at] = static_cast<std::uint32_t>(rank);
    });
  }
}

std::int64_t PointOrder::points_in(std::int64_t tile) const {
  std::int64_t points = 0;
  const auto count_bin = [&](std::int64_t bin) {
    for_each_run(bin, [&](std::int64_t /*item*/, const Run& run) { points += run.count; });
  };
  for (int crossing = 0; crossing < kBinsPerTile; ++crossing)
    count_bin(tile * kBinsPerTile + crossing);
  tiling_.for_each_guest_bin(tile, count_bin);
  return points;
}

template <class Real>
double share_of_jumps(const Call& call, const Tiling& tiling, const Machine& machine) {
  constexpr int kProbes = 4;
  const KernelsFor<Real>& kernels = machine.kernels.in<Real>();
  const auto count = static_cast<int>(std::min<std::int64_t>(call.sampling.points, kBlockPoints));
  const Scratch<Locator<Real>> locator(1);
  int jumps = 0;
  for (int probe = 1; probe <= kProbes; ++probe) {
    const Run run{(call.sampling.points - count) / (kProbes + 1) * probe, count};
    const auto* const bins =
        locator[0].find_bins(locator[0].locate(call, kernels, 0, only(run)), kernels, tiling);
    for (int point = 1; point < count; ++point) jumps += bins[point] != bins[point - 1] ? 1 : 0;
  }
  return static_cast<double>(jumps) / (kProbes * count);
}

template void PointOrder::sort(const Call&, std::int64_t, std::int64_t, const Machine&,
                               Worker<float>*);
template void PointOrder::sort(const Call&, std::int64_t, std::int64_t, const Machine&,
                               Worker<double>*);
template double share_of_jumps<float>(const Call&, const Tiling&, const Machine&);
template double share_of_jumps<double>(const Call&, const Tiling&, const Machine&);

}  // namespace gridwarp::cpu
