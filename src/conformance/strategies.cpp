#include "conformance/strategies.h"

#include <algorithm>
#include <stdexcept>

#include "api/drivers.h"

namespace gridwarp::conformance {
namespace {

// The first quick case that has these factors, and how to run it.
struct Stop {
  std::vector<std::string> factors;
  Strategy strategy;
  bool deterministic = false;
};

std::vector<Stop> stops() {
  using enum Strategy;
  const std::string common = "common_grid_sample";
  return {
      {{common, "2d", "linear", "float32", "channels=3"}, points},
      {{common, "3d", "nearest", "bfloat16"}, points},
      {{common, "2d", "linear", "float32", "input=contiguous", "whole_packs", "batch=2:2"}, tile},
      {{common, "3d", "linear", "float16", "batch=2:2"}, tile},
      {{common, "linear", "float32", "input=channels_last", "channels=32"}, channels},
      {{common, "cubic", "float16", "input=contiguous"}, staged},
      {{"common_pixels", "linear", "affine_displaced"}, points},
      {{"grid_sample", "2d", "cubic", "reflection", "float32", "small", "directions=0"}, general},
      {{"grid_sample", "3d", "linear", "float64", "small", "directions=1"}, general, true},
      {{"grid_sample", "1d", "linear", "float32", "small", "grid=float32", "directions=0"},
       general,
       true},
      {{"grid_sample", "nearest", "int64", "fill=per_channel", "zeros"}, general},
      {{"pixels", "2d", "label"}, general},
      {{"pixels", "2d", "linear", "projective", "uint8"}, general},
      {{"splines", "2d", "spline3", "prefilter"}, general},
      {{"deformable_attention", "detector", "float32", "locations=float32", "channels=32"},
       general},
      {{"embedding_bag", "mean", "float32", "ragged", "padded", "table=contiguous"}, whole},
      {{"embedding_bag", "max", "float16", "ragged"}, whole},
      {{"embedding_bag", "sum", "float32", "one_huge", "weights=float32"}, pieces},
  };
}

const Case& case_at(const Stop& stop, const std::vector<Case>& cases) {
  const auto found = std::ranges::find_if(cases, [&](const Case& one) {
    const auto has = [&](const std::string& factor) {
      return std::ranges::count(one.factors, factor) > 0;
    };
    return std::ranges::all_of(stop.factors, has) &&
           (!one.is_slow || stop.strategy == Strategy::pieces) &&
           (stop.strategy == Strategy::general ||
            std::ranges::count(one.strategies, stop.strategy) > 0);
  });
  if (found == cases.end()) throw std::logic_error("no case is " + Case{stop.factors, {}}.name());
  return *found;
}

Target forcing(Target target, StrategyProbe& probe, Strategy strategy) {
  probe = {strategy};
  target.context.probe = &probe;
  (target.name += ' ') += name_of(strategy);
  return target;
}

void require_run(const StrategyProbe& probe, Strategy strategy, Failures& failures) {
  if (!probe.has_run(strategy))
    failures.push_back("the strategy " + std::string(name_of(strategy)) + " did not run");
}

}  // namespace

std::vector<Strategy> LeanFacts::strategies() const {
  using enum Strategy;
  const bool has_filter = std::ranges::count(kCommonFilters, filter) > 0;
  const bool has_types = data_type < DType::float64 && coordinate_type < DType::float64;
  if (!has_filter || !has_types || !is_ordinary || (has_fill && filter.padding == Padding::zeros))
    return {};  // the usual targets take the general kernels
  return {general, points, tile, channels, staged};
}

void force_each_strategy(Case& one) {
  one.run = [run = one.run, strategies = one.strategies](std::span<const Target> usual) {
    std::vector<Target> targets(usual.begin(), usual.end());
    std::vector<StrategyProbe> probes(strategies.size());
    for (std::size_t index = 0; index < strategies.size(); ++index) {
      // In sampling, one of two neighbouring targets asks for each gradient by itself.
      for (const Target& target : usual.last(strategies[index] < Strategy::whole ? 2 : 1))
        targets.push_back(forcing(target, probes[index], strategies[index]));
    }
    Failures failures = run(targets);
    for (std::size_t index = 0; index < strategies.size(); ++index)
      require_run(probes[index], strategies[index], failures);
    return failures;
  };
}

Case tour_of_kernels(const std::vector<Case>& cases) {
  std::vector<std::pair<Stop, Case>> tour;
  for (const Stop& stop : stops()) tour.emplace_back(stop, case_at(stop, cases));
  const auto run = [tour](std::span<const Target> targets) {
    constexpr std::size_t kArenaBytes = 8 << 20;
    const Context& context = targets.front().context;
    const Device device = context.device.value_or(Device{});
    const auto workspace = driver_for(device.kind).lend(device.index, context);
    const std::span arena(workspace->allocate(kArenaBytes), kArenaBytes);
    Failures failures;
    for (const auto& [stop, one] : tour) {
      StrategyProbe probe;
      Target target =
          forcing(stop.deterministic ? targets.front() : targets.back(), probe, stop.strategy);
      target.context.arena = arena;
      for (const std::string& failure : one.run({&target, 1}))
        failures.push_back(one.name() + ": " + failure);
      require_run(probe, stop.strategy, failures);
    }
    return failures;
  };
  return {{"each family of kernels"}, run};
}

}  // namespace gridwarp::conformance
