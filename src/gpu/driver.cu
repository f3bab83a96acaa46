// Devices, their memory, and the way from a call to the operators.
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "core/backend.h"
#include "gpu/operators.h"
#include "gpu/write_values.h"

namespace gridwarp::GRIDWARP_GPU {
namespace {

class GpuBackend : public Backend {
 public:
  GpuBackend(Queue& queue, bool deterministic, void* fault)
      : queue_(queue), deterministic_(deterministic), fault_(static_cast<std::uint32_t*>(fault)) {}

  void sample(const Sampling& sampling, const Image& input, const PointArray& output) override {
    GRIDWARP_GPU::sample(queue_, sampling, input, output);
  }

  void sample_backward(const Sampling& sampling, const PointArray& grad_output, const Image& input,
                       const std::optional<Image>& grad_input,
                       const std::optional<PointArray>& grad_coordinates) override {
    GRIDWARP_GPU::sample_backward(queue_, sampling, grad_output, input, grad_input,
                                  grad_coordinates, deterministic_);
  }

  void pull_back(const Sampling& sampling, const PullBack& job) override {
    GRIDWARP_GPU::pull_back(queue_, sampling, job);
  }

  std::byte* take_scratch(Mode /*mode*/, std::int64_t bytes) override {
    return queue_.take<std::byte>(bytes);
  }

  void prefilter(const Prefilter& prefilter, const Strided& array) override {
    GRIDWARP_GPU::prefilter(queue_, prefilter, array);
  }

  void pool(const Pooling& pooling, const PoolingOutputs& outputs) override {
    GRIDWARP_GPU::pool(queue_, pooling, outputs, fault_);
  }

  void pool_backward(const Pooling& pooling, const Matrix& grad_output,
                     const std::optional<Sequence>& max_indices,
                     const PoolingGradients& gradients) override {
    GRIDWARP_GPU::pool_backward(queue_, pooling, grad_output, max_indices, gradients, fault_);
  }

  void renorm(const Pooling& pooling, double max_norm, double norm_type) override {
    GRIDWARP_GPU::renorm(queue_, pooling, max_norm, norm_type, fault_);
  }

  void attend(const Attention& attention, const FeatureArray& output) override {
    GRIDWARP_GPU::attend(queue_, attention, output);
  }

  void attend_backward(const Attention& attention, const AttentionBackward& job) override {
    GRIDWARP_GPU::attend_backward(queue_, attention, job, deterministic_);
  }

 private:
  [[nodiscard]] std::string name() const override { return "CUDA and ROCm"; }

  Queue& queue_;
  bool deterministic_;
  std::uint32_t* fault_;
};

std::size_t measure(const Work& work, const Context& context, ScratchUse use) {
  Queue queue(context, use);
  GpuBackend backend(queue, context.deterministic, nullptr);
  work(backend);
  return queue.scratch_bytes();
}

void submit(const Work& work, const Context& context, Queue queue, void* fault) {
  GpuBackend backend(queue, context.deterministic, fault);
  work(backend);
}

int device_count() {
  int count = 0;
  const auto status = GRIDWARP_RUNTIME(GetDeviceCount)(&count);
  check(status, "find a device", driver_trouble(status));
  if (count == 0) throw DeviceError("the GPU runtime finds no device");
  return count;
}

// Makes a device the calling thread's current one, for as long as this lives.
class CurrentDevice {
 public:
  explicit CurrentDevice(int index) : index_(index) {
    if (const int count = device_count(); index < 0 || index >= count) {
      throw DeviceError("there is no GPU " + std::to_string(index) + " among the " +
                        std::to_string(count) + " here");
    }
    check(GRIDWARP_RUNTIME(GetDevice)(&previous_), "name the current device");
    if (previous_ == index_) return;
    had_none_ = has_no_device();
    check(GRIDWARP_RUNTIME(SetDevice)(index_), "choose a device");
  }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;

  // A destructor cannot throw, and a device that has failed fails the next call too.
  ~CurrentDevice() {
    if (had_none_) {
      choose_no_device();
    } else if (previous_ != index_) {
      (void)GRIDWARP_RUNTIME(SetDevice)(previous_);
    }
  }

 private:
  int index_;
  int previous_ = 0;
  bool had_none_ = false;
};

class GpuConnection : public Connection {
 public:
  GpuConnection(int index, const Context& context) : index_(index), context_(context) {}

  std::byte* address_of(const ConstView& view) override { return plain_address(view); }
  std::size_t scratch_bytes(const Work& work) override {
    return measure(work, context_, ScratchUse::fastest);
  }

  void enqueue(const Work& work) override {
    const Queue queue = context_.allocator != nullptr ? Queue(context_, *context_.allocator)
                                                      : queue_on_scratch(work);
    const CurrentDevice current(index_);
    submit(work, context_, queue, context_.fault);
  }

 private:
  Queue queue_on_scratch(const Work& work) {
    const std::span<std::byte> scratch = context_.scratch;
    const std::size_t needed = scratch_bytes(work);
    const ScratchUse use = scratch.size() < needed ? ScratchUse::least : ScratchUse::fastest;
    if (use == ScratchUse::least && scratch.size() < measure(work, context_, use)) {
      throw ArgumentError("scratch has " + std::to_string(scratch.size()) +
                          " bytes, but this call needs " + std::to_string(needed));
    }
    if (reinterpret_cast<std::uintptr_t>(scratch.data()) % 16 != 0) {
      throw ArgumentError("scratch is not aligned to 16 bytes");
    }
    return {context_, use, scratch.data()};
  }

  int index_;
  const Context& context_;
};

class GpuWorkspace : public Workspace {
 public:
  GpuWorkspace(int index, const Context& context)
      : current_(index), context_(context), arena_(context.arena) {}

  std::byte* allocate(std::size_t bytes) override {
    void* memory = arena_.data();
    if (std::size_t room = arena_.size(); std::align(kAlignment, bytes, memory, room) != nullptr) {
      arena_ = arena_.last(room - bytes);
      return static_cast<std::byte*>(memory);
    }
    check(GRIDWARP_RUNTIME(Malloc)(&memory, bytes), "allocate memory");
    std::unique_ptr<void, Free> owned(memory);
    allocations_.push_back(std::move(owned));
    return static_cast<std::byte*>(memory);
  }

  void upload(std::byte* device, const std::byte* host, std::size_t bytes) override {
    copy(device, host, bytes, GRIDWARP_RUNTIME(MemcpyHostToDevice));
  }

  void download(std::byte* host, std::byte* device, std::size_t bytes) override {
    copy(host, device, bytes, GRIDWARP_RUNTIME(MemcpyDeviceToHost));
  }

  void run(const Work& work) override {
    const std::size_t bytes = measure(work, context_, ScratchUse::fastest);
    std::byte* const scratch = bytes == 0 ? nullptr : allocate(bytes);
    submit(work, context_, {context_, ScratchUse::fastest, scratch}, nullptr);
    wait();
  }

 private:
  struct Free {
    void operator()(void* memory) const { (void)GRIDWARP_RUNTIME(Free)(memory); }
  };

  [[nodiscard]] Stream stream() const { return static_cast<Stream>(context_.stream); }
  void wait() const { check(GRIDWARP_RUNTIME(StreamSynchronize)(stream()), "finish its work"); }

  void copy(void* to, const void* from, std::size_t bytes,
            GRIDWARP_RUNTIME(MemcpyKind) kind) const {
    check(GRIDWARP_RUNTIME(MemcpyAsync)(to, from, bytes, kind, stream()), "copy an array");
    wait();
  }

  CurrentDevice current_;
  const Context& context_;
  std::span<std::byte> arena_;  // what is left of it
  std::vector<std::unique_ptr<void, Free>> allocations_;
};

class GpuDriver : public Driver {
 public:
  std::vector<std::string> device_names() override {
    std::vector<std::string> names;
    for (int index = 0, count = device_count(); index < count; ++index) {
      DeviceProperties properties{};
      check(GRIDWARP_RUNTIME(GetDeviceProperties)(&properties, index), "describe a device");
      names.emplace_back(properties.name);
    }
    return names;
  }

  std::unique_ptr<Connection> connect(int index, const Context& context) override {
    return std::make_unique<GpuConnection>(index, context);
  }

  void write(int index, const Context& context, double* device,
             std::span<const double> values) override {
    const CurrentDevice current(index);
    Queue queue(context, ScratchUse::least, nullptr);
    write_values(queue, device, values, std::identity());
  }

  std::unique_ptr<Workspace> lend(int index, const Context& context) override {
    return std::make_unique<GpuWorkspace>(index, context);
  }
};

}  // namespace

Driver* driver() {
  static GpuDriver instance;
  return &instance;
}

}  // namespace gridwarp::GRIDWARP_GPU
