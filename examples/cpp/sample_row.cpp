// Reads a row of four pixels at its two ends and in its middle.
#include <gridwarp/gridwarp.h>

#include <array>
#include <iostream>

namespace gw = gridwarp;

int main() try {
  const std::array<float, 4> row{1, 2, 4, 8};
  const std::array<float, 3> grid{-1, 0, 1};
  std::array<float, 3> result{};

  gw::grid_sample({row.data(), gw::DType::float32, {1, 1, 4}},
                  {grid.data(), gw::DType::float32, {1, 3, 1}},
                  {result.data(), gw::DType::float32, {1, 1, 3}},
                  {.mode = gw::Mode::linear, .padding = gw::Padding::border});

  std::cout << result[0] << ' ' << result[1] << ' ' << result[2] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
