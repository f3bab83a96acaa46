// What src/api asks of a back end.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/attention.h"
#include "core/bags.h"
#include "core/prefilter.h"
#include "core/sampling.h"
#include "core/strided.h"
#include "gridwarp/context.h"

namespace gridwarp {

// The operators, on checked arguments. Indices and offsets are checked only if they are on the
// host. All back ends have the first few. Any other is refused by those that do not override it.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual void sample(const Sampling& sampling, const Image& input, const PointArray& output) = 0;
  virtual void sample_backward(const Sampling& sampling, const PointArray& grad_output,
                               const Image& input, const std::optional<Image>& grad_input,
                               const std::optional<PointArray>& grad_coordinates) = 0;
  virtual void pull_back(const Sampling& sampling, const PullBack& job) = 0;
  virtual void pool(const Pooling& pooling, const PoolingOutputs& outputs) = 0;
  virtual void pool_backward(const Pooling& pooling, const Matrix& grad_output,
                             const std::optional<Sequence>& max_indices,
                             const PoolingGradients& gradients) = 0;

  // Memory that lasts to the end of the call, for a mode that takes several steps.
  virtual std::byte* take_scratch(Mode mode, std::int64_t /*bytes*/) { refuse(mode); }
  virtual void prefilter(const Prefilter& prefilter, const Strided& /*array*/) {
    refuse(prefilter.mode);
  }
  virtual void renorm(const Pooling& /*pooling*/, double /*max_norm*/, double /*norm_type*/) {
    refuse("max_norm");
  }
  virtual void attend(const Attention& /*attention*/, const FeatureArray& /*output*/) {
    refuse("deformable_attention on buffers of their own");
  }
  virtual void attend_backward(const Attention& /*attention*/, const AttentionBackward& /*job*/) {
    refuse("deformable_attention_backward on buffers of their own");
  }

 private:
  [[nodiscard]] virtual std::string name() const = 0;

  [[noreturn]] void refuse(const std::string& what) const {
    throw ArgumentError(name() + " do not have " + what);
  }
  [[noreturn]] void refuse(Mode mode) const { refuse("mode '" + std::string(name_of(mode)) + "'"); }
};

// Where a view starts, if its `data` is an address.
inline std::byte* plain_address(const ConstView& view) {
  auto* const data = static_cast<std::byte*>(const_cast<void*>(view.data));
  return data == nullptr ? data : data + view.byte_offset;
}

// One call of one operator. A device may go through it twice, first to measure its scratch.
using Work = std::function<void(Backend&)>;

// Serves one call whose arrays are on a device already.
class Connection {
 public:
  virtual ~Connection() = default;

  // The address by which the back end knows element (0, ..., 0).
  virtual std::byte* address_of(const ConstView& view) = 0;
  virtual std::size_t scratch_bytes(const Work& work) = 0;
  virtual void enqueue(const Work& work) = 0;
};

// Serves one call whose arrays are on the host. It frees what it has allocated.
class Workspace {
 public:
  virtual ~Workspace() = default;

  virtual std::byte* allocate(std::size_t bytes) = 0;
  // These two take what allocate() returned.
  virtual void upload(std::byte* device, const std::byte* host, std::size_t bytes) = 0;
  virtual void download(std::byte* host, std::byte* device, std::size_t bytes) = 0;
  virtual void run(const Work& work) = 0;
};

// The devices of one kind. A driver lives as long as the process.
class Driver {
 public:
  virtual ~Driver() = default;

  // Throws DeviceError if there are none.
  virtual std::vector<std::string> device_names() = 0;
  // Null for Vulkan and Metal, whose arrays need no driver: a call on them only makes a plan.
  virtual std::unique_ptr<Connection> connect(int /*index*/, const Context& /*context*/) {
    return nullptr;
  }
  virtual std::unique_ptr<Workspace> lend(int index, const Context& context) = 0;
  // Puts a few numbers into device memory in the order of the context's stream, and does not wait.
  virtual void write(int /*index*/, const Context& /*context*/, double* /*device*/,
                     std::span<const double> /*values*/) {
    throw DeviceError("only CUDA and ROCm can write values by way of a stream");
  }
};

// Adds a driver from outside the library, such as the Python package's for Metal, or takes it
// away again with null. Returns the one that it replaces.
GRIDWARP_API Driver* set_driver(DeviceKind kind, Driver* driver);

}  // namespace gridwarp
