# Part of gridwarp's own build, and also a project that uses an installed gridwarp.
if(NOT TARGET gridwarp::gridwarp)
  cmake_minimum_required(VERSION 3.22)
  project(gridwarp_examples LANGUAGES CXX)
  find_package(gridwarp REQUIRED)
  enable_testing()
endif()

add_executable(sample_row sample_row.cpp)
target_link_libraries(sample_row PRIVATE gridwarp::gridwarp)
add_test(NAME example.sample_row COMMAND sample_row)
set_tests_properties(example.sample_row PROPERTIES PASS_REGULAR_EXPRESSION "^1 3 8")

find_package(Vulkan QUIET)
if(Vulkan_FOUND AND GRIDWARP_HAS_VULKAN)
  add_executable(vulkan_warp vulkan_warp.cpp)
  target_link_libraries(vulkan_warp PRIVATE gridwarp::gridwarp Vulkan::Vulkan)
  add_test(NAME example.vulkan_warp COMMAND vulkan_warp)
  set_tests_properties(example.vulkan_warp PROPERTIES PASS_REGULAR_EXPRESSION "^2 4 1 3"
    ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
endif()
