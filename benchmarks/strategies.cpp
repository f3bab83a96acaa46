// Times every legal strategy of sampling on the CPU, beside the one that is chosen. The thresholds
// in src/cpu/sampling/schedule.cpp come from here. It uses one thread, unless
// OMP_NUM_THREADS is set. A name is
//
//   direction/size of the image/channels/items/kind of grid/side of the grid/strategy
#include <benchmark/benchmark.h>

#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>

#include "conformance/array.h"
#include "conformance/cpu_strategies.h"
#include "conformance/random.h"
#include "gridwarp/gridwarp.h"

namespace gridwarp {
namespace {

using conformance::Array;
using conformance::Layout;

struct Workload {
  [[nodiscard]] std::string name() const {
    return std::to_string(side) + '^' + std::to_string(rank) + "/c" + std::to_string(channels) +
           "/n" + std::to_string(items) + (is_scattered ? "/scattered/" : "/smooth/") +
           std::to_string(point_side);
  }

  [[nodiscard]] Dims cube(Dims front, std::int64_t length) const {
    for (int axis = 0; axis < rank; ++axis) front.push_back(length);
    return front;
  }

  // Of one element of the grid. A smooth one is the identity, with a ripple of a few pixels.
  [[nodiscard]] double coordinate(std::int64_t element, conformance::Random& random) const {
    if (is_scattered) return random.between(-1, 1);
    double own = 0;
    double phase = static_cast<double>(element % rank);
    for (std::int64_t axis = 0, point = element / rank; axis < rank; ++axis, point /= point_side) {
      const double along =
          (static_cast<double>(point % point_side) + 0.5) / static_cast<double>(point_side);
      if (axis == element % rank) own = 2 * along - 1;
      phase += along * static_cast<double>(side) / 20;
    }
    return own + 6 * std::sin(phase) / static_cast<double>(side);
  }

  int rank;
  std::int64_t side;
  std::int64_t channels;
  std::int64_t items;
  std::int64_t point_side;
  bool is_scattered;
};

void time(benchmark::State& state, const Workload& workload, bool is_backward,
          const std::optional<CpuStrategy>& strategy) {
  conformance::Random random(1);
  const auto array = [&](const Dims& shape) {
    return Array(DType::float32, shape, Layout::contiguous,
                 [](std::int64_t index) { return static_cast<double>(index % 7); });
  };
  Dims grid_shape = workload.cube({workload.items}, workload.point_side);
  grid_shape.push_back(workload.rank);
  const Array grid(DType::float32, grid_shape, Layout::contiguous,
                   [&](std::int64_t element) { return workload.coordinate(element, random); });
  const Array input = array(workload.cube({workload.items, workload.channels}, workload.side));
  const Array values = array(grid_sample_output_shape(input.view(), grid.view()));
  const Array grad_input = array(input.view().shape);
  const Array grad_grid = array(grid_shape);
  StrategyProbe probe{.forced_on_cpu = strategy};
  for ([[maybe_unused]] const auto turn : state) {
    probe.ran_on_cpu.clear();
    if (is_backward) {
      grid_sample_backward(values.view(), input.view(), grid.view(),
                           {grad_input.view(), grad_grid.view()}, {}, {.probe = &probe});
    } else {
      grid_sample(input.view(), grid.view(), values.view(), {}, {.probe = &probe});
    }
  }
  if (!strategy) state.SetLabel(name_of(probe.ran_on_cpu.front()));
}

void add(const Workload& workload, bool is_backward) {
  const auto add_one = [&](const std::optional<CpuStrategy>& strategy) {
    const std::string name = (is_backward ? "backward/" : "forward/") + workload.name() + '/' +
                             (strategy ? name_of(*strategy) : "chosen");
    benchmark::RegisterBenchmark(name.c_str(), time, workload, is_backward, strategy)
        ->Unit(benchmark::kMicrosecond)
        ->UseRealTime();
  };
  add_one(std::nullopt);
  ConstView input{.dtype = DType::float32,
                  .shape = workload.cube({workload.items, workload.channels}, workload.side)};
  input.strides = workload.cube({1, 1}, 1);  // all that matters is that pixels are adjacent
  const conformance::CpuFacts facts{input, {1}, Mode::linear, DType::float32,
                                    false, 0,   is_backward};
  for (const CpuStrategy& strategy : facts.strategies()) add_one(strategy);
}

}  // namespace
}  // namespace gridwarp

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape): it may end the run
  using gridwarp::Workload;
  benchmark::Initialize(&count, arguments);
  if (std::getenv("OMP_NUM_THREADS") == nullptr)
    gridwarp::set_num_threads(1);  // NOLINT(concurrency-mt-unsafe)
  for (const Workload& image : {Workload{2, 64, 3, 16, 0, false},
                                {2, 256, 3, 1, 0, false},
                                {2, 1024, 3, 1, 0, false},
                                {2, 128, 8, 8, 0, false},
                                {2, 128, 32, 8, 0, false},
                                {2, 256, 32, 1, 0, false},
                                {3, 32, 1, 8, 0, false},
                                {3, 96, 3, 1, 0, false}}) {
    for (const std::int64_t point_side : {image.side / 8, image.side / 2, image.side * 3 / 2}) {
      for (const bool is_scattered : {false, true}) {
        const Workload workload{image.rank,  image.side, image.channels,
                                image.items, point_side, is_scattered};
        gridwarp::add(workload, false);
        gridwarp::add(workload, true);
      }
    }
  }
  benchmark::RunSpecifiedBenchmarks();
}
