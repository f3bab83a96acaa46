add_executable(gridwarp_tests
  arguments_test.cpp
  attention_test.cpp
  bag_test.cpp
  boxes_test.cpp
  conformance_test.cpp
  element_test.cpp
  filter_test.cpp
  fuzz_test.cpp
  large_test.cpp
  properties_test.cpp
  reach_test.cpp
  scatter_test.cpp
  sorted_points_test.cpp
  spline_test.cpp
  tables_test.cpp
  threads_test.cpp)
gridwarp_configure_as_one(gridwarp_tests)
target_include_directories(gridwarp_tests PRIVATE .)
target_link_libraries(gridwarp_tests PRIVATE gridwarp_conformance GTest::gtest_main)

find_path(GRIDWARP_DLPACK_DIR dlpack/dlpack.h)
if(GRIDWARP_DLPACK_DIR AND NOT CMAKE_CROSSCOMPILING)
  target_sources(gridwarp_tests PRIVATE dlpack_test.cpp)
  target_include_directories(gridwarp_tests SYSTEM PRIVATE ${GRIDWARP_DLPACK_DIR})
endif()

if(GRIDWARP_HAS_TOSA)
  target_sources(gridwarp_tests PRIVATE tosa_test.cpp)
  target_include_directories(gridwarp_tests SYSTEM PRIVATE ${GRIDWARP_JSON_DIR})
endif()

include(GoogleTest)
gtest_discover_tests(gridwarp_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

# Sanitizers have an operator new of their own, whose checks the other tests keep.
if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  add_executable(gridwarp_allocation_test allocation_test.cpp)
  gridwarp_configure(gridwarp_allocation_test)
  target_link_libraries(gridwarp_allocation_test PRIVATE gridwarp_conformance GTest::gtest_main)
  gtest_discover_tests(gridwarp_allocation_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endif()

if(GRIDWARP_HARNESS)
  add_subdirectory(gpu)
endif()
if(GRIDWARP_HAS_VULKAN)
  add_subdirectory(vulkan)
endif()
