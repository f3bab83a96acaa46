// Backward, where a thread takes all channels of its point and adds straight to global memory.
#include "gpu/sampling/lean/backward_job.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

// A thread asks for kChunk channels before it uses the first.
template <class T, int kRank, class Filter, int kChunk>
struct ScatterPoints {
  using Job = LeanBackward<T, kRank, Filter>;
  using Taps = typename Job::Taps;
  using Shared = typename Locator<kRank, Filter>::Shared;
  static constexpr int kLeastBlocks = Taps::kCorners * kChunk > 12 ? 3 : 4;

  GRIDWARP_DEVICE void operator()(const Thread& thread, Shared& shared) const {
    typename Job::Cursor cursor = job.start(thread, thread.index, shared);
    for_each_chunk<kChunk>(job.channels, [&](auto count) GRIDWARP_INLINE_LAMBDA {
      float values[decltype(count)::value];
      job.read(cursor, values);
      if (!job.sums.exists()) return;
      Job::scatter(cursor, values, unhoisted(cursor.corners), job.sums.data + cursor.sums,
                   job.sums.stride, job.sums.channel_stride);
      cursor.sums += count * job.sums.channel_stride;
    });
    job.write_slopes(thread, cursor);
  }

  Job job;
};

}  // namespace

void backward_by_points(Queue& queue, const SamplingCall& call) {
  with_lean_chunk(call, [&]<class T, int kRank, class Filter, int kChunk>() {
    const LeanBackward<T, kRank, Filter> job(call, {kRowPatch<kRank>});
    queue.launch(ScatterPoints<T, kRank, Filter, kChunk>{job}, job.patches.blocks(),
                 job.patches.block_size());
  });
}

}  // namespace gridwarp::GRIDWARP_GPU
