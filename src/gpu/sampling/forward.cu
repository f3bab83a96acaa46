// The general forward kernels, which serve any call.
#include "core/label.h"
#include "gpu/sampling/call.h"
#include "gpu/sampling/fill.h"
#include "gpu/sampling/point.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

template <class Real, class FillValue>
struct Forward {
  using Index = IndexFor<Real>;

  Geometry<Real> geometry;
  ThreadMap<Index> thread_map;
  Array<Index> input;
  Array<Index> output;
  Fill<FillValue> fill;
  Index channels;
};

// Any filter with weights. A lane takes kWidth adjacent channels at a time.
template <class Real, int kRank, class Filter, int kWidth>
struct Gather {
  using Index = IndexFor<Real>;
  using Taps = Point<Real, kRank, Filter>;

  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    const Task<Index> task = job.thread_map.task_of(thread);
    if (!task.is_active) return;
    Taps point(job.geometry, task);
    Real weights[Taps::kCorners];
    if constexpr (Taps::kSlabs == 1) point.weigh(weights);
    const Index target = job.output.offset_of(task.at, task.item());
    GRIDWARP_NO_UNROLL
    for (Index channel = task.lane * kWidth; channel < job.channels;
         channel += job.thread_map.lanes() * kWidth) {
      Pack<Real, kWidth> fill;
      Real sums[kWidth];
      GRIDWARP_UNROLL
      for (int k = 0; k < kWidth; ++k) {
        fill.at[k] = job.fill.of(channel + k);
        sums[k] = point.is_covered() || job.geometry.direction_count > 0 ? 0 : fill.at[k];
      }
      if (point.is_covered())
        add_corners(point, job.input.plane(task.item(), channel), fill, weights, sums);
      write(target + channel * job.output.stride[kChannelAxis], sums);
    }
  }

  GRIDWARP_DEVICE void add_corners(Taps& point, Index plane, Pack<Real, kWidth> fill,
                                   Real (&weights)[Taps::kCorners], Real (&sums)[kWidth]) const {
    GRIDWARP_NO_UNROLL
    for (int slab = 0; slab < Taps::kSlabs; ++slab) {
      point.go_to_slab(slab);
      if constexpr (Taps::kSlabs > 1) point.weigh(weights);
      Real values[Taps::kCorners][kWidth];
      point.fetch(job.input, plane, fill, values);
      GRIDWARP_UNROLL
      for (int corner = 0; corner < Taps::kCorners; ++corner) {
        GRIDWARP_UNROLL
        for (int k = 0; k < kWidth; ++k)
          sums[k] = std::fma(weights[corner], values[corner][k], sums[k]);
      }
    }
  }

  GRIDWARP_DEVICE void write(Index offset, const Real (&sums)[kWidth]) const {
    with_type<Real, kWidth == 1>(job.output.dtype, [&](auto type) GRIDWARP_INLINE_LAMBDA {
      using T = decltype(type);
      T* const to = reinterpret_cast<T*>(job.output.data) + offset;
      Pack<T, kWidth> pack;
      GRIDWARP_UNROLL
      for (int k = 0; k < kWidth; ++k) pack.at[k] = from_real<T>(sums[k]);
      if (output_has_packs) return store_pack(to, pack);
      GRIDWARP_UNROLL
      for (int k = 0; k < kWidth; ++k) to[k * job.output.stride[kChannelAxis]] = pack.at[k];
    });
  }

  Forward<Real, Real> job;
  bool output_has_packs;
};

// Nearest copies bits, unless the result has another type.
template <class Real, int kRank>
struct Copy {
  using Index = IndexFor<Real>;

  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    const Task<Index> task = job.thread_map.task_of(thread);
    if (!task.is_active) return;
    const Point<Real, kRank, Nearest> point(job.geometry, task);
    const bool inside = point.is_covered();
    const Index from = (inside ? point.offset(0, job.input) : 0) + job.input.plane(task.item(), 0);
    if (element_size == 4) return copy<std::uint32_t>(task, inside, from);
    if (element_size == 2) return copy<std::uint16_t>(task, inside, from);
    if (element_size == 1) return copy<std::uint8_t>(task, inside, from);
    copy<std::uint64_t>(task, inside, from);
  }

  template <class Word>
  GRIDWARP_DEVICE void copy(const Task<Index>& task, bool inside, Index offset) const {
    const Word* __restrict__ const from = reinterpret_cast<const Word*>(job.input.data) + offset;
    Word* __restrict__ const to =
        reinterpret_cast<Word*>(job.output.data) + job.output.offset_of(task.at, task.item());
    for (Index channel = task.lane; channel < job.channels; channel += job.thread_map.lanes()) {
      to[channel * job.output.stride[kChannelAxis]] =
          inside ? from[channel * job.input.stride[kChannelAxis]]
                 : static_cast<Word>(job.fill.of(channel));
    }
  }

  Forward<Real, std::uint64_t> job;
  int element_size;
};

template <class Real, int kRank>
struct Vote {
  using Index = IndexFor<Real>;
  using Taps = Point<Real, kRank, Linear>;

  GRIDWARP_DEVICE void operator()(const Thread& thread) const {
    const Task<Index> task = job.thread_map.task_of(thread);
    if (!task.is_active) return;
    const Taps point(job.geometry, task);
    Real weights[Taps::kCorners];
    point.weigh(weights);
    if (element_size == 4) return run<std::uint32_t>(task, point, weights);
    if (element_size == 2) return run<std::uint16_t>(task, point, weights);
    if (element_size == 1) return run<std::uint8_t>(task, point, weights);
    run<std::uint64_t>(task, point, weights);
  }

  template <class Word>
  GRIDWARP_DEVICE void run(const Task<Index>& task, const Taps& point,
                           const Real (&weights)[Taps::kCorners]) const {
    // With their sign bit flipped, signed labels are in order as unsigned ones.
    constexpr auto kSign = static_cast<Word>(Word{1} << (8 * sizeof(Word) - 1));
    const Word flip = is_signed ? kSign : 0;
    // From a float's sign and size to an integer's two's complement, and back.
    const auto turn = [&](Word bits) GRIDWARP_INLINE_LAMBDA {
      return is_floating && bits >= kSign ? static_cast<Word>(kSign - bits) : bits;
    };
    Word* const to =
        reinterpret_cast<Word*>(job.output.data) + job.output.offset_of(task.at, task.item());
    GRIDWARP_NO_UNROLL
    for (Index channel = task.lane; channel < job.channels; channel += job.thread_map.lanes()) {
      const Word* const plane =
          reinterpret_cast<const Word*>(job.input.data) + job.input.plane(task.item(), channel);
      const unsigned inside = point.inside_corners();
      Word labels[Taps::kCorners];
      GRIDWARP_UNROLL
      for (int corner = 0; corner < Taps::kCorners; ++corner) {
        labels[corner] =
            flip ^ turn(((inside >> corner) & 1) != 0 ? plane[point.offset(corner, job.input)]
                                                      : static_cast<Word>(job.fill.of(channel)));
      }
      to[channel * job.output.stride[kChannelAxis]] = turn(flip ^ vote(labels, weights));
    }
  }

  Forward<Real, std::uint64_t> job;
  int element_size;
  bool is_floating;
  bool is_signed;
};

template <class Real, class FillValue>
Forward<Real, FillValue> describe(const Sampling& sampling, const Strided& input,
                                  const Strided& output, const Fill<FillValue>& fill, int width) {
  using Index = IndexFor<Real>;
  // Where only one of the two has adjacent channels, both get runs of at least 32 bytes.
  const int adjacent_lanes = !input.has_adjacent_channels()   ? 1
                             : output.has_adjacent_channels() ? 32
                             : width > 1                      ? 4
                                                              : 8;
  return {Geometry<Real>(sampling),
          ThreadMap<Index>(sampling, {sampling.batch, sampling.channels / width, adjacent_lanes}),
          Array<Index>(input),
          Array<Index>(output),
          fill,
          static_cast<Index>(sampling.channels)};
}

template <class Real, int kRank, class Filter, int kWidth>
void gather(Queue& queue, const Sampling& sampling, const Strided& input, const Strided& output) {
  const auto job = describe<Real>(sampling, input, output, Fill<Real>(queue, sampling), kWidth);
  queue.launch(Gather<Real, kRank, Filter, kWidth>{job, kWidth == 1 || has_packs(output)},
               job.thread_map.blocks(), job.thread_map.threads());
}

// For the kernels that move elements as bits. `more` are their other arguments.
template <class Real, class Kernel, class... More>
void move_bits(Queue& queue, const SamplingCall& call, More... more) {
  const DType dtype = call.input.dtype;
  const Fill<std::uint64_t> fill(queue, call.sampling,
                                 [&](double value) { return bits_of(value, dtype); });
  const auto job = describe<Real>(call.sampling, call.input, call.values, fill, 1);
  queue.launch(Kernel{job, size_of(dtype), more...}, job.thread_map.blocks(),
               job.thread_map.threads());
}

template <class Real, int kRank, class Filter>
void forward(Queue& queue, const SamplingCall& call) {
  const Strided& input = call.input;
  const bool has_floats = is_floating(input.dtype);
  if (call.sampling.mode == Mode::label) {
    return move_bits<Real, Vote<Real, kRank>>(
        queue, call, has_floats, has_floats || name_of(input.dtype).starts_with("int"));
  }
  if constexpr (std::is_same_v<Filter, Nearest>) {
    if (input.dtype == call.values.dtype) return move_bits<Real, Copy<Real, kRank>>(queue, call);
  } else if constexpr (std::is_same_v<Real, float> && kRank > 1) {
    if (has_floats && is_floating(call.values.dtype) && has_packs(input))
      return gather<Real, kRank, Filter, kPackWidth>(queue, call.sampling, input, call.values);
  }
  gather<Real, kRank, Filter, 1>(queue, call.sampling, input, call.values);
}

}  // namespace

void general_forward(Queue& queue, const SamplingCall& call) {
  const bool narrow = is_narrow(call);
  with_rank(call.sampling.rank, [&](auto rank) {
    visit_filter(call.sampling.mode, [&](auto filter) {
      constexpr int kRank = decltype(rank)::value;
      using Filter = decltype(filter);
      (narrow ? forward<float, kRank, Filter> : forward<double, kRank, Filter>)(queue, call);
    });
  });
}

}  // namespace gridwarp::GRIDWARP_GPU
