include(CheckCXXCompilerFlag)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "gridwarp needs GCC or Clang")
endif()

# Skylake and its successors up to Comet Lake run a loop slowly if a jump crosses a 32-byte line.
check_cxx_compiler_flag(-Wa,-mbranches-within-32B-boundaries GRIDWARP_CAN_ALIGN_JUMPS)

# The settings of all of the project's own code.
function(gridwarp_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow $<$<BOOL:${GRIDWARP_WERROR}>:-Werror>
    # Positions are defined without fused operations. Kernels fuse explicitly where they may.
    -ffp-contract=off
    # Lets loops with selects vectorise, and changes no value.
    -fno-trapping-math -fno-math-errno)
endfunction()

# The same for a target of small files, most of whose time would go to the standard headers. They are
# compiled as one, so two of them cannot give the same name to different things.
function(gridwarp_configure_as_one target)
  gridwarp_configure(${target})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()
