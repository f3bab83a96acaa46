// Deformable attention, forward. A task is a stretch of the queries of one head.
#include <algorithm>
#include <vector>

#include "cpu/attention.h"
#include "cpu/attention/head.h"

namespace gridwarp::cpu {
namespace {

template <class Real>
class ForwardWorker {
 public:
  ForwardWorker(const Attention& attention, const FeatureArray& output,
                const KernelsFor<Real>& kernels, bool copies)
      : attention_(attention),
        output_(output),
        kernels_(kernels),
        width_(width_of(attention, kernels)),
        zeros_(width_),
        copy_(copies ? attention.pixels * width_ : 0),
        sums_(kBlockQueries * width_),
        totals_(attention.samples > kMostTerms / attention.corners() ? kBlockQueries * width_ : 0),
        block_(1),
        copies_(copies) {}

  void run(std::int64_t index, std::int64_t first, std::int64_t end) {
    const Head<Real> head(attention_, kernels_, index);
    const Rows<Real> copy{copy_.data(), width_};
    if (copies_ && std::exchange(copied_head_, index) != index)
      head.copy_in(attention_.value, 0, attention_.pixels, copy);
    const Features<Real> features{copies_ ? copy : head.own_rows(attention_.value, 0),
                                  zeros_.data(), width_};
    for_each_block(first, end, kBlockQueries,
                   [&](Run queries) { run_block(head, features, queries); });
  }

 private:
  struct Block {
    Terms<Real> terms;
    SampleBuffer<Real> samples;
  };

  void run_block(const Head<Real>& head, const Features<Real>& features, Run queries) {
    Terms<Real>& terms = block_[0].terms;
    terms.queries = queries.count;
    terms.count = 0;
    const bool is_direct = totals_.empty() && has_rows(output_, attention_, kernels_);
    const Rows<Real> sums =
        is_direct ? head.own_rows(output_, queries.first) : Rows<Real>{sums_.data(), width_};
    // A long bag is pooled in pieces, which are added in float64 so that its sum does not drift.
    const std::span totals = std::span(totals_).first(totals_.empty() ? 0 : queries.count * width_);
    std::ranges::fill(totals, 0);
    const auto pool = [&] {
      kernels_.attention.pool(terms, features, sums);
      std::transform(totals.begin(), totals.end(), sums.data, totals.begin(), std::plus());
      terms.count = 0;
    };
    for (std::size_t index = 0; index < attention_.levels.size(); ++index) {
      const Level& level = attention_.levels[index];
      const std::int64_t end = level.first_sample + level.samples;
      for_each_block(level.first_sample, end, head.most_samples(), [&](Run samples) {
        if (terms.count + samples.count * attention_.corners() > kMostTerms) pool();
        kernels_.attention.list_terms(head.read(index, samples, queries, block_[0].samples),
                                      level.first_pixel, terms);
      });
    }
    pool();
    std::ranges::transform(totals, sums.data, [](double sum) { return static_cast<Real>(sum); });
    if (!is_direct) head.copy_out(sums, output_, queries.first, queries.count);
  }

  const Attention& attention_;
  const FeatureArray& output_;
  const KernelsFor<Real>& kernels_;
  std::int64_t width_;
  std::vector<Real> zeros_;
  Scratch<Real> copy_;
  Scratch<Real> sums_;
  std::vector<double> totals_;
  Scratch<Block> block_;
  bool copies_;
  std::int64_t copied_head_ = -1;
};

template <class Real>
void attend_in(const Attention& attention, const FeatureArray& output, const Machine& machine) {
  const KernelsFor<Real>& kernels = machine.kernels.in<Real>();
  const std::int64_t terms = std::max<std::int64_t>(attention.samples, 1) * attention.corners();
  const bool copies = !has_rows(attention.value, attention, kernels) ||
                      is_reread(attention, attention.queries * terms, attention.pixels);
  // Each worker makes a copy of its own, so a task has at least as much to do as that takes.
  const std::int64_t least_terms =
      std::max(kTaskCost / attention.channels, copies ? attention.pixels : 1);
  const std::int64_t each = divide_up(divide_up(least_terms, terms), kBlockQueries) * kBlockQueries;
  const std::int64_t per_head = divide_up(attention.queries, each);
  const std::int64_t tasks = attention.batch * attention.heads * per_head;
  std::vector<ForwardWorker<Real>> workers;
  while (std::ssize(workers) < machine.threads.workers_for(tasks))
    workers.emplace_back(attention, output, kernels, copies);
  machine.threads.parallel_for(tasks, [&](std::int64_t task, int worker) {
    const std::int64_t first = task % per_head * each;
    workers[worker].run(task / per_head, first, std::min(first + each, attention.queries));
  });
}

}  // namespace

void attend(const Attention& attention, const FeatureArray& output, const Machine& machine) {
  (attention.float64 ? attend_in<double> : attend_in<float>)(attention, output, machine);
}

}  // namespace gridwarp::cpu
