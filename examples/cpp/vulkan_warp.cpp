// Records a warp into the application's own command buffer, on its own buffer.
#include <gridwarp/gridwarp.h>
#include <gridwarp/vulkan.h>

#include <array>
#include <cstddef>
#include <iostream>

#include "application.h"

namespace gw = gridwarp;

namespace {

struct Arrays {
  std::array<float, 4> image{1, 2, 3, 4};
  std::array<float, 8> grid{1, -1, 1, 1, -1, -1, -1, 1};  // a quarter turn
  std::array<float, 4> warped{};
};

}  // namespace

int main() try {
  const Application app;
  const Application::Buffer buffer =
      app.make_buffer(sizeof(Arrays), VK_BUFFER_USAGE_STORAGE_BUFFER_BIT);
  const Arrays& arrays = *new (buffer.mapped) Arrays;
  const auto view = [&](const gw::Dims& shape, std::size_t offset) {
    return gw::View{buffer.handle, gw::DType::float32, shape, {}, {gw::DeviceKind::vulkan}, offset};
  };

  gw::vulkan::Recorder recorder(vkGetInstanceProcAddr, app.instance, app.adapter, app.device);
  gw::Plan plan{recorder.limits()};
  gw::grid_sample(
      view({1, 1, 2, 2}, offsetof(Arrays, image)), view({1, 2, 2, 2}, offsetof(Arrays, grid)),
      view({1, 1, 2, 2}, offsetof(Arrays, warped)), {.align_corners = true}, {.plan = &plan});
  const Application::Buffer scratch =
      app.make_buffer(recorder.scratch_bytes(plan), recorder.kScratchUsage);
  const gw::vulkan::Recording recording = recorder.record(app.commands, plan, scratch.handle);
  app.submit_and_wait();

  for (const float value : arrays.warped) std::cout << value << ' ';  // 2 4 1 3
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
