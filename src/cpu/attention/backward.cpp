// Deformable attention, backward. A task is one level of one head. It owns those pixels and those
// samples, and sums in the order of the queries, so no bit depends on the threads.
#include <algorithm>
#include <vector>

#include "cpu/attention.h"
#include "cpu/attention/head.h"

namespace gridwarp::cpu {
namespace {

template <class Real>
class BackwardWorker {
 public:
  BackwardWorker(const Attention& attention, const AttentionBackward& job,
                 const KernelsFor<Real>& kernels)
      : attention_(attention),
        job_(job),
        kernels_(kernels),
        width_(width_of(attention, kernels)),
        zeros_(width_),
        upstream_(kBlockQueries * width_),
        block_(1) {
    std::int64_t most_pixels = 0;
    std::int64_t most_copied = 0;
    std::int64_t most_touched = 0;
    for (const Level& level : attention.levels) {
      most_pixels = std::max(most_pixels, level.pixels());
      if (copies(level)) most_copied = std::max(most_copied, level.pixels());
      most_touched = std::max(most_touched, std::min(level.pixels(), terms_of(level)));
    }
    copy_ = Scratch<Real>(most_copied * width_);
    if (!job.grad_value) return;
    row_of_ = Scratch<Offset<Real>>(1 + most_pixels);
    sums_ = Scratch<double>((1 + most_touched) * width_);
  }

  void run(std::int64_t head_index, std::size_t index) {
    const Head<Real> head(attention_, kernels_, head_index);
    const Level& level = attention_.levels[index];
    Features<Real> features{{copy_.data(), width_}, zeros_.data(), width_};
    if (copies(level)) {
      head.copy_in(attention_.value, level.first_pixel, level.pixels(), features.rows);
    } else if (job_.needs_dots()) {
      features.rows = head.own_rows(attention_.value, level.first_pixel);
    }
    PixelSums<Real> sums{};
    if (job_.grad_value) {
      std::fill_n(row_of_.data(), 1 + level.pixels(), -1);
      sums = {row_of_.data() + 1, {sums_.data(), width_}, width_, 0};
    }
    for_each_block(0, attention_.queries, kBlockQueries,
                   [&](Run queries) { run_block(head, index, queries, features, sums); });
    if (job_.grad_value) write_sums(head, level, sums, *job_.grad_value);
  }

 private:
  struct Block {
    Terms<Real> terms;
    SampleBuffer<Real> samples;
    SampleBuffer<Real> gradients;
  };

  [[nodiscard]] std::int64_t terms_of(const Level& level) const {
    return attention_.queries * level.samples * attention_.corners();
  }

  [[nodiscard]] bool copies(const Level& level) const {
    return job_.needs_dots() && (!has_rows(attention_.value, attention_, kernels_) ||
                                 is_reread(attention_, terms_of(level), level.pixels()));
  }

  void run_block(const Head<Real>& head, std::size_t index, Run queries,
                 const Features<Real>& features, PixelSums<Real>& sums) {
    const Rows<Real> upstream{upstream_.data(), width_};
    head.copy_in(job_.upstream, queries.first, queries.count, upstream);
    Block& block = block_[0];
    const SampleRows<Real> gradients = block.gradients.rows();
    const Level& level = attention_.levels[index];
    const std::int64_t end = level.first_sample + level.samples;
    for_each_block(level.first_sample, end, head.most_samples(), [&](Run run) {
      const Samples<Real> samples = head.read(index, run, queries, block.samples);
      block.terms.queries = queries.count;
      block.terms.count = 0;
      kernels_.attention.list_terms(samples, 0, block.terms);
      if (job_.grad_value) kernels_.attention.scatter(block.terms, upstream, sums);
      if (job_.needs_dots())
        kernels_.attention.differentiate(samples, block.terms, features, upstream, gradients);
      if (const auto& target = job_.grad_locations)
        head.write(gradients.locations, *target, attention_.rank, index, run, queries);
      if (const auto& target = job_.grad_weights)
        head.write(gradients.weights, *target, 1, index, run, queries);
    });
  }

  void write_sums(const Head<Real>& head, const Level& level, const PixelSums<Real>& sums,
                  const FeatureArray& target) const {
    const std::int64_t channels = attention_.channels;
    const std::int64_t step = target.channel_stride;
    visit_floating(target.dtype, [&]<class T>(T) {
      T* const first = reinterpret_cast<T*>(head.at(target, level.first_pixel));
      for (std::int64_t pixel = 0; pixel < level.pixels(); ++pixel) {
        T* const to = first + pixel * target.row_stride;
        if (sums.row_of[pixel] < 0) {
          for (std::int64_t channel = 0; channel < channels; ++channel) to[channel * step] = T{};
        } else {
          const double* const row = sums.rows[sums.row_of[pixel]];
          for (std::int64_t channel = 0; channel < channels; ++channel)
            to[channel * step] = narrow<T>(row[channel]);
        }
      }
    });
  }

  const Attention& attention_;
  const AttentionBackward& job_;
  const KernelsFor<Real>& kernels_;
  std::int64_t width_;
  std::vector<Real> zeros_;
  Scratch<Real> upstream_;
  Scratch<Block> block_;
  Scratch<Real> copy_;
  Scratch<Offset<Real>> row_of_;
  Scratch<double> sums_;
};

template <class Real>
void attend_backward_in(const Attention& attention, const AttentionBackward& job,
                        const Machine& machine) {
  const std::size_t levels = attention.levels.size();
  const auto tasks = static_cast<std::int64_t>(attention.batch * attention.heads * levels);
  std::vector<BackwardWorker<Real>> workers;
  while (std::ssize(workers) < machine.threads.workers_for(tasks))
    workers.emplace_back(attention, job, machine.kernels.in<Real>());
  machine.threads.parallel_for(tasks, [&](std::int64_t task, int worker) {
    workers[worker].run(static_cast<std::int64_t>(task / levels), task % levels);
  });
}

}  // namespace

void attend_backward(const Attention& attention, const AttentionBackward& job,
                     const Machine& machine) {
  (attention.float64 ? attend_backward_in<double> : attend_backward_in<float>)(attention, job,
                                                                               machine);
}

}  // namespace gridwarp::cpu
