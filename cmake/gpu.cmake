# The CUDA and ROCm back ends. Both compile src/gpu by one custom command, since CMake's own HIP
# language fails on Debian's layout and its CUDA language ignores C++20 before 3.25.2.

# Those that take longest are compiled side by side. The others mostly read headers, once for each
# architecture, and are compiled as one.
set(large_gpu_sources
  sampling/backward_float32.cu sampling/backward_float64.cu sampling/forward.cu
  sampling/lean/channels.cu sampling/lean/gather_points.cu sampling/lean/scatter_points.cu
  sampling/lean/scatter_tiles.cu bags/backward.cu bags/forward.cu attention/attend.cu)
set(small_gpu_sources
  bags/inspect.cu bags/renorm.cu bags/runs.cu bags/sort.cu
  sampling/choose.cu sampling/lean/copy.cu sampling/operators.cu sampling/pull_back.cu
  sampling/prefilter.cu sampling/sums.cu sampling/elementwise.cu driver.cu)
list(TRANSFORM large_gpu_sources PREPEND ${PROJECT_SOURCE_DIR}/src/gpu/)
list(TRANSFORM small_gpu_sources PREPEND ${PROJECT_SOURCE_DIR}/src/gpu/)
set(gpu_sources ${large_gpu_sources} ${small_gpu_sources})

# Adds a back end to a target. The other arguments are the compiler and its flags. What the
# compiler says of each kernel's registers is kept beside the object, for scripts/spills.py.
function(gridwarp_add_gpu target name)
  set(folder ${PROJECT_BINARY_DIR}/gpu/${name})
  list(JOIN small_gpu_sources "\"\n#include \"" includes)
  file(CONFIGURE OUTPUT ${folder}/others.cu CONTENT "#include \"${includes}\"\n" @ONLY)
  foreach(source ${large_gpu_sources} ${folder}/others.cu)
    cmake_path(GET source STEM stem)
    if(source MATCHES "/bags/[^/]*$")
      set(stem bags_${stem})
    endif()
    set(object ${folder}/${stem}.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
      COMMENT "Building ${name} object ${stem}.o"
      COMMAND sh -c "\"$@\" 2>\"$0\" || { cat \"$0\" >&2; exit 1; }" ${object}.log
        ${ARGN} -std=c++20 -O3 -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src
        -MD -MF ${object}.d -c ${source} -o ${object})
    list(APPEND objects ${object})
  endforeach()
  add_custom_target(gridwarp_${name}_objects DEPENDS ${objects})
  add_dependencies(${target} gridwarp_${name}_objects)
  target_sources(${target} PRIVATE ${objects})
  string(TOUPPER ${name} upper)
  target_compile_definitions(${target} PRIVATE GRIDWARP_HAS_${upper})
endfunction()

function(gridwarp_add_cuda)
  find_package(CUDAToolkit 12 QUIET)
  if(NOT TARGET CUDA::cudart_static OR NOT CUDAToolkit_NVCC_EXECUTABLE OR CMAKE_CROSSCOMPILING)
    gridwarp_go_without(CUDA "nvcc 12 or later was not found")
    return()
  endif()
  set(nvcc ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER})
  execute_process(COMMAND ${nvcc} -std=c++20 -E -x cu /dev/null
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    gridwarp_go_without(CUDA "nvcc does not take ${CMAKE_CXX_COMPILER} as its host compiler")
    return()
  endif()

  set(architectures ${GRIDWARP_CUDA_ARCHITECTURES})
  if(architectures STREQUAL "native")
    set(targets -arch=native)
  else()
    if(NOT architectures)
      # Code for sm_80 also runs on sm_86 and sm_89, but not on Jetson Orin, which is sm_87. The
      # newest brings PTX, for those after it.
      set(architectures 75 80 87 90)
      if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
        list(APPEND architectures 100 120)
      endif()
      if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 13)
        list(INSERT architectures 5 110)
      endif()
    endif()
    foreach(number ${architectures})
      list(APPEND targets -gencode=arch=compute_${number},code=sm_${number})
    endforeach()
    list(GET architectures -1 newest)
    list(APPEND targets -gencode=arch=compute_${newest},code=compute_${newest})
  endif()
  if(GRIDWARP_WERROR)
    list(APPEND nvcc -Werror=all-warnings)
  endif()
  gridwarp_add_gpu(gridwarp cuda ${nvcc} ${targets} --expt-relaxed-constexpr -fmad=false -Xptxas=-v
    -Xfatbin=-compress-all -Xcompiler=-fPIC,-fvisibility=hidden)
  # The static runtime lets the library load where there is no driver.
  target_link_libraries(gridwarp PRIVATE CUDA::cudart_static)
  set(GRIDWARP_HAS_CUDA ON PARENT_SCOPE)
  list(JOIN architectures ", " architectures)
  message(STATUS "gridwarp: CUDA kernels for ${architectures}")
endfunction()

function(gridwarp_add_rocm)
  # HIP's runtime is a shared library, which a package built elsewhere should not come to need.
  if(GRIDWARP_ROCM STREQUAL "AUTO" AND NOT EXISTS /dev/kfd)
    gridwarp_go_without(ROCM "this machine has no AMD GPU, and GRIDWARP_ROCM is not ON")
    return()
  endif()
  find_program(GRIDWARP_HIPCC hipcc HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES bin)
  find_library(GRIDWARP_HIP_LIBRARY amdhip64 HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES lib)
  if(NOT GRIDWARP_HIPCC OR NOT GRIDWARP_HIP_LIBRARY)
    gridwarp_go_without(ROCM "hipcc or libamdhip64 was not found")
    return()
  endif()
  # With no target named, hipcc builds for the GPUs that it finds.
  list(TRANSFORM GRIDWARP_ROCM_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE targets)
  list(REMOVE_ITEM targets --offload-arch=native)
  if(GRIDWARP_BUILD_PYTHON)
    # PyTorch has a HIP runtime of its own, so this links to none: see python/gridwarp/_rocm.py.
    set(target gridwarp_rocm)
    add_library(${target} MODULE gpu/rocm_module.cpp)
    gridwarp_configure(${target})
    target_link_libraries(${target} PRIVATE gridwarp)
  else()
    set(target gridwarp)
    target_link_libraries(${target} PRIVATE ${GRIDWARP_HIP_LIBRARY})
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
  # Without the "unsafe" flag, a float atomic is a compare-and-swap loop. It is safe on memory from
  # hipMalloc.
  gridwarp_add_gpu(${target} rocm ${GRIDWARP_HIPCC} ${targets} -ffp-contract=off -munsafe-fp-atomics
    -fPIC -fvisibility=hidden ${GRIDWARP_HIPCC_FLAGS})
  list(JOIN GRIDWARP_ROCM_ARCHITECTURES ", " architectures)
  message(STATUS "gridwarp: ROCm kernels for ${architectures}")
endfunction()
