// The back end of Vulkan and Metal, up to the plan. Their runtimes take over from there.
#pragma once

#include <memory>

#include "core/backend.h"
#include "gridwarp/plan.h"
#include "shaders/buffers.h"

namespace gridwarp::shaders {

// For arrays in buffers: adds to context.plan.
std::unique_ptr<Connection> connect(const Context& context);

// For host arrays. A runtime supplies buffers, and runs the plan.
class PlanWorkspace : public Workspace {
 public:
  // A plan in the context only tightens the device's limits.
  PlanWorkspace(const PlanLimits& limits, const Context& context)
      : limits_(limits), context_(context) {}

  std::byte* allocate(std::size_t bytes) final;
  void upload(std::byte* device, const std::byte* host, std::size_t bytes) final;
  void download(std::byte* host, std::byte* device, std::size_t bytes) final;
  void run(const Work& work) final;

 protected:
  // Returns a handle that is not null.
  virtual void* make_buffer(std::size_t bytes) = 0;
  virtual void write(void* buffer, const std::byte* host, std::size_t bytes) = 0;
  virtual void read(std::byte* host, void* buffer, std::size_t bytes) = 0;
  virtual void execute(const Plan& plan) = 0;

 private:
  PlanLimits limits_;
  const Context& context_;
  Buffers buffers_;
};

}  // namespace gridwarp::shaders
