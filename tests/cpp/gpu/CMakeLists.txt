find_package(Boost CONFIG COMPONENTS context)
if(NOT Boost_FOUND)
  message(FATAL_ERROR "The tests of the GPU kernels need Boost.Context. Install "
    "libboost-context-dev (Debian, Ubuntu) or boost, or set GRIDWARP_HARNESS=OFF.")
endif()

add_library(gridwarp_harness STATIC fibers.cpp runtime.cpp ${gpu_sources})
gridwarp_configure_as_one(gridwarp_harness)
set_source_files_properties(${gpu_sources} PROPERTIES LANGUAGE CXX)
target_compile_definitions(gridwarp_harness PUBLIC GRIDWARP_GPU_PLATFORM="harness.h")
target_include_directories(gridwarp_harness PUBLIC .)
# Its speed hardly depends on this, and its build does.
target_compile_options(gridwarp_harness PRIVATE -O1)
target_link_libraries(gridwarp_harness PUBLIC gridwarp PRIVATE Boost::context)

add_executable(gridwarp_gpu_tests
  bag_test.cpp conformance_test.cpp interface_test.cpp matrix_test.cpp strategy_test.cpp tile_test.cpp)
gridwarp_configure_as_one(gridwarp_gpu_tests)
target_include_directories(gridwarp_gpu_tests PRIVATE ..)
target_link_libraries(gridwarp_gpu_tests PRIVATE gridwarp_harness gridwarp_conformance GTest::gtest_main)
gtest_discover_tests(gridwarp_gpu_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

# For the Python tests.
if(GRIDWARP_BUILD_PYTHON)
  add_library(gridwarp_harness_module MODULE module.cpp)
  gridwarp_configure(gridwarp_harness_module)
  target_link_libraries(gridwarp_harness_module PRIVATE gridwarp_harness)
endif()
