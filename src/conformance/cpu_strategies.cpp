#include "conformance/cpu_strategies.h"

#include <algorithm>
#include <cstdlib>

#include "conformance/plain_executor.h"
#include "core/element.h"
#include "core/filter.h"
#include "reference/tensor.h"

namespace gridwarp::conformance {
namespace {

using Order = CpuStrategy::Order;
using Reader = CpuStrategy::Reader;
using Accumulator = CpuStrategy::Accumulator;

constexpr std::int64_t kMostForcedElements = 20'000;

bool interpolates(Mode mode) { return mode != Mode::nearest && mode != Mode::label; }

bool has_boxes(const CpuFacts& facts, int taps) {
  const auto sizes = std::span(facts.input.shape).subspan(2);
  return interpolates(facts.mode) && sizes.size() > 1 && facts.directions == 0 &&
         std::ranges::min(sizes) >= taps;
}

bool is_readable_as_boxes(const CpuFacts& facts, int taps) {
  const auto strides = std::span(facts.input.strides).subspan(2);
  const bool is_usual = taps == 2 || taps == 4;
  const auto is_close = [&](std::int64_t stride) { return std::abs(stride) <= (is_usual ? 4 : 1); };
  const DType dtype = facts.input.dtype;
  const bool has_type =
      is_usual ? is_common_type(dtype) &&
                     (facts.summed == DType::float32 || size_of(dtype) != 2 || !is_floating(dtype))
               : dtype == facts.summed;
  return has_type && std::ranges::count(strides, 0) == 0 && std::ranges::any_of(strides, is_close);
}

}  // namespace

std::vector<CpuStrategy> CpuFacts::strategies() const {
  const int taps = visit_filter(mode, [](auto filter) { return filter.kTaps; });
  if (reference::element_count(output_shape) == 0 ||
      directions > (input.shape.size() - 2) * (taps - 1))
    return {};

  std::vector readers{mode == Mode::nearest && !changes_type ? Reader::boxes : Reader::corners};
  if (interpolates(mode)) readers.push_back(Reader::staged);
  if (has_boxes(*this, taps)) readers.push_back(Reader::planes);
  if (has_boxes(*this, taps) && is_readable_as_boxes(*this, taps)) readers.push_back(Reader::boxes);

  std::vector accumulators{has_backward ? Accumulator::float64 : Accumulator::none};
  if (has_backward && summed == DType::float32) accumulators.push_back(Accumulator::float32);
  if (has_backward && summed == input.dtype) accumulators.push_back(Accumulator::direct);

  std::vector orders{Order::given};
  if (has_backward) orders.push_back(Order::runs);
  if (!is_warp && (has_backward || interpolates(mode))) orders.push_back(Order::sorted);

  std::vector<CpuStrategy> all;
  for (const Order order : orders) {
    for (const Reader reader : readers) {
      for (const Accumulator accumulator : accumulators)
        all.push_back({order, reader, accumulator});
    }
  }
  return all;
}

StrategyTargets::StrategyTargets(std::span<const Target> usual, const CpuFacts& facts,
                                 std::uint64_t seed)
    : targets_(usual.begin(), usual.end()), mode_(facts.mode) {
  const Target& model = usual[seed % usual.size()];
  if (model.kind() != DeviceKind::cpu ||
      reference::element_count(facts.input.shape) + reference::element_count(facts.output_shape) >
          kMostForcedElements)
    return;
  for (const CpuStrategy& strategy : facts.strategies()) {
    const std::string family = model.family + ' ' + name_of(strategy);
    for (const int threads : {1, 3}) {
      if (threads > 1 && (seed + probes_.size()) % 4 != 0) continue;
      Target target{family + " x" + std::to_string(threads), family,
                    std::make_shared<PlainExecutor>(threads), model.context};
      target.context.executor = target.executor.get();
      target.context.probe =
          &probes_.emplace_back(StrategyProbe{.forced_on_cpu = strategy, .is_miniature = true});
      targets_.push_back(std::move(target));
    }
  }
}

Failures StrategyTargets::checked(Failures failures) const {
  for (const StrategyProbe& probe : probes_) {
    const CpuStrategy wanted = probe.forced_on_cpu.value_or(CpuStrategy{});
    const bool is_sorted = interpolates(mode_) && wanted.order == Order::sorted;
    const CpuStrategy forward{is_sorted ? Order::sorted : Order::given, wanted.reader};
    const auto is_wanted_backward = [&](const CpuStrategy& ran) {
      return ran.order == wanted.order && ran.accumulator == wanted.accumulator;
    };
    // The margins of a spline take a pass before it.
    const auto first =
        std::span(probe.ran_on_cpu)
            .first(std::min<std::size_t>(is_spline(mode_) ? 2 : 1, probe.ran_on_cpu.size()));
    if (std::ranges::count(first, forward) == 0 ||
        (wanted.accumulator != Accumulator::none &&
         std::ranges::none_of(probe.ran_on_cpu, is_wanted_backward)))
      failures.push_back("the strategy " + name_of(wanted) + " did not run");
  }
  return failures;
}

}  // namespace gridwarp::conformance
