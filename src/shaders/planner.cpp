#include "shaders/planner.h"

#include "shaders/operators.h"

namespace gridwarp::shaders {
namespace {

class Planner : public Backend {
 public:
  Planner(Plan& plan, Buffers& buffers, void* fault)
      : builder_(plan, buffers),
        fault_(fault == nullptr ? nullptr : buffers.address_of(fault, 0)) {}

  void sample(const Sampling& sampling, const Image& input, const PointArray& output) override {
    shaders::sample(builder_, sampling, input, output);
  }

  void sample_backward(const Sampling& sampling, const PointArray& grad_output, const Image& input,
                       const std::optional<Image>& grad_input,
                       const std::optional<PointArray>& grad_coordinates) override {
    shaders::sample_backward(builder_, sampling, grad_output, input, grad_input, grad_coordinates);
  }

  void pull_back(const Sampling& sampling, const PullBack& job) override {
    shaders::pull_back(builder_, sampling, job);
  }

  void pool(const Pooling& pooling, const PoolingOutputs& outputs) override {
    shaders::pool(builder_, pooling, outputs, fault_);
  }

  void pool_backward(const Pooling& pooling, const Matrix& grad_output,
                     const std::optional<Sequence>& max_indices,
                     const PoolingGradients& gradients) override {
    shaders::pool_backward(builder_, pooling, grad_output, max_indices, gradients, fault_);
  }

 private:
  [[nodiscard]] std::string name() const override { return "Vulkan and Metal"; }

  Builder builder_;
  std::byte* fault_;
};

Plan plan_of(const Work& work, const PlanLimits& limits, Buffers& buffers, void* fault) {
  Plan plan{limits};
  Planner planner(plan, buffers, fault);
  work(planner);
  return plan;
}

class PlanConnection : public Connection {
 public:
  explicit PlanConnection(const Context& context) : context_(context) {
    if (context.plan == nullptr)
      throw ArgumentError("arrays on a vulkan or metal device need a plan in the context");
  }

  std::byte* address_of(const ConstView& view) override {
    return view.data == nullptr
               ? nullptr
               : buffers_.address_of(const_cast<void*>(view.data), view.byte_offset);
  }

  std::size_t scratch_bytes(const Work& work) override { return plan_alone(work).scratch_bytes; }

  // A call that fails leaves the caller's plan as it was.
  void enqueue(const Work& work) override {
    const Plan added = plan_alone(work);
    Plan& plan = *context_.plan;
    plan.dispatches.insert(plan.dispatches.end(), added.dispatches.begin(), added.dispatches.end());
    plan.scratch_bytes = std::max(plan.scratch_bytes, added.scratch_bytes);
  }

 private:
  Plan plan_alone(const Work& work) {
    return plan_of(work, context_.plan->limits, buffers_, context_.fault);
  }

  const Context& context_;
  Buffers buffers_;
};

}  // namespace

std::unique_ptr<Connection> connect(const Context& context) {
  return std::make_unique<PlanConnection>(context);
}

std::byte* PlanWorkspace::allocate(std::size_t bytes) {
  return buffers_.address_of(make_buffer((bytes + 3) / 4 * 4), 0);
}

void PlanWorkspace::upload(std::byte* device, const std::byte* host, std::size_t bytes) {
  write(buffers_.locate(device).handle, host, bytes);
}

void PlanWorkspace::download(std::byte* host, std::byte* device, std::size_t bytes) {
  read(host, buffers_.locate(device).handle, bytes);
}

void PlanWorkspace::run(const Work& work) {
  const PlanLimits& wanted = context_.plan == nullptr ? limits_ : context_.plan->limits;
  const PlanLimits limits{std::min(limits_.binding_bytes, wanted.binding_bytes),
                          std::max(limits_.offset_alignment, wanted.offset_alignment),
                          std::min(limits_.groups_per_axis, wanted.groups_per_axis)};
  execute(plan_of(work, limits, buffers_, nullptr));
}

}  // namespace gridwarp::shaders
