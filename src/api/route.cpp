#include "api/route.h"

#include "api/drivers.h"
#include "cpu/backend.h"
#include "gridwarp/device.h"
#include "shaders/planner.h"

namespace gridwarp {

Route::Route(const Context& context, Device home, std::size_t* measured)
    : context_(context), home_(home), target_(context.device.value_or(home)), measured_(measured) {
  if (home_.kind == DeviceKind::cpu) home_.index = 0;
  if (runs_on_cpu()) target_.index = 0;
  if (is_staged() && home_.kind != DeviceKind::cpu) {
    throw ArgumentError("device is " + name_of(target_) + ", but the arrays are on " +
                        name_of(home_));
  }
}

Connection& Route::connection() {
  if (connection_) return *connection_;
  const bool is_planned = home_.kind == DeviceKind::vulkan || home_.kind == DeviceKind::metal;
  connection_ = is_planned ? shaders::connect(context_)
                           : driver_for(home_.kind).connect(home_.index, context_);
  return *connection_;
}

Workspace& Route::workspace() {
  if (!workspace_) workspace_ = driver_for(target_.kind).lend(target_.index, context_);
  return *workspace_;
}

std::byte* Route::address_of(const ConstView& view) {
  if (home_.kind != DeviceKind::cpu) return connection().address_of(view);
  return plain_address(view);
}

std::byte* Route::place(std::byte* begin, std::size_t size, Access access) {
  if (!is_staged() || is_measuring()) return begin;
  std::byte* const device = workspace().allocate(size);
  if (access != Access::overwrite) workspace().upload(device, begin, size);
  if (access == Access::overwrite) results_.push_back({begin, device, size, {}});
  if (access == Access::update) results_.push_back({begin, device, size, {begin, begin + size}});
  return device;
}

void Route::fetch(const Result& result) {
  if (result.before.empty()) return workspace().download(result.host, result.device, result.size);
  // Only what has changed is written, since the gaps of an array may be another thread's.
  std::vector<std::byte> after(result.size);
  workspace().download(after.data(), result.device, result.size);
  for (std::size_t at = 0; at < result.size; ++at) {
    if (after[at] != result.before[at]) result.host[at] = after[at];
  }
}

void Route::run(const Work& work) {
  if (is_measuring()) {
    *measured_ = home_.kind == DeviceKind::cpu ? 0 : connection().scratch_bytes(work);
  } else if (runs_on_cpu()) {
    cpu::run(work, context_);
  } else if (is_staged()) {
    workspace().run(work);
    for (const Result& result : results_) fetch(result);
  } else {
    connection().enqueue(work);
  }
}

}  // namespace gridwarp
