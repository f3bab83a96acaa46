#include "cpu/backend.h"

#include "cpu/attention.h"
#include "cpu/embedding_bag.h"
#include "cpu/sampling.h"

namespace gridwarp::cpu {
namespace {

class CpuBackend : public Backend {
 public:
  explicit CpuBackend(const Context& context) : machine_(machine_for(context)) {}

  void sample(const Sampling& sampling, const Image& input, const PointArray& output) override {
    cpu::sample(sampling, input, output, machine_);
  }

  void sample_backward(const Sampling& sampling, const PointArray& grad_output, const Image& input,
                       const std::optional<Image>& grad_input,
                       const std::optional<PointArray>& grad_coordinates) override {
    cpu::sample_backward(sampling, grad_output, input, grad_input, grad_coordinates, machine_);
  }

  void pull_back(const Sampling& sampling, const PullBack& job) override {
    cpu::pull_back(sampling, job, machine_);
  }

  std::byte* take_scratch(Mode /*mode*/, std::int64_t bytes) override {
    return scratch_.emplace_back(bytes).data();
  }

  void prefilter(const Prefilter& prefilter, const Strided& array) override {
    cpu::prefilter(prefilter, array, machine_);
  }

  void pool(const Pooling& pooling, const PoolingOutputs& outputs) override {
    embedding_bag(pooling, outputs, machine_);
  }

  void pool_backward(const Pooling& pooling, const Matrix& grad_output,
                     const std::optional<Sequence>& max_indices,
                     const PoolingGradients& gradients) override {
    embedding_bag_backward(pooling, grad_output, max_indices, gradients, machine_);
  }

  void renorm(const Pooling& pooling, double max_norm, double norm_type) override {
    cpu::renorm(pooling, max_norm, norm_type, machine_.threads);
  }

  void attend(const Attention& attention, const FeatureArray& output) override {
    cpu::attend(attention, output, machine_);
  }

  void attend_backward(const Attention& attention, const AttentionBackward& job) override {
    cpu::attend_backward(attention, job, machine_);
  }

 private:
  [[nodiscard]] std::string name() const override { return "CPUs"; }

  Machine machine_;
  std::vector<Scratch<std::byte>> scratch_;
};

}  // namespace

void run(const Work& work, const Context& context) {
  CpuBackend backend(context);
  work(backend);
}

}  // namespace gridwarp::cpu
