# Compiles the shaders to SPIR-V, translates them to MSL, and embeds both.

# In the order of src/shaders/library.h.
set(shader_names gather slope exponents scatter settle convert clear
  bag_offsets bag_indices bag_sum bag_max bag_sort bag_rows bag_transpose bag_dot)

function(gridwarp_add_shaders)
  find_program(GRIDWARP_GLSLC glslc HINTS ENV VULKAN_SDK PATH_SUFFIXES bin)
  find_program(GRIDWARP_SPIRV_CROSS spirv-cross HINTS ENV VULKAN_SDK PATH_SUFFIXES bin)
  find_path(GRIDWARP_VULKAN_DIR vulkan/vulkan_core.h HINTS ENV VULKAN_SDK PATH_SUFFIXES include)
  set(translator "")
  if(GRIDWARP_METAL AND GRIDWARP_GLSLC AND GRIDWARP_SPIRV_CROSS)
    set(translator ${GRIDWARP_SPIRV_CROSS})
    message(STATUS "gridwarp: Metal shaders")
  elseif(GRIDWARP_METAL)
    gridwarp_go_without(METAL "glslc or spirv-cross was not found")
  endif()
  if(GRIDWARP_VULKAN AND GRIDWARP_GLSLC AND GRIDWARP_VULKAN_DIR)
    target_sources(gridwarp PRIVATE vulkan/driver.cpp vulkan/functions.cpp vulkan/recorder.cpp vulkan/session.cpp)
    target_include_directories(gridwarp SYSTEM PRIVATE ${GRIDWARP_VULKAN_DIR})
    target_compile_definitions(gridwarp PRIVATE GRIDWARP_HAS_VULKAN)
    target_link_libraries(gridwarp PRIVATE ${CMAKE_DL_LIBS})
    set(GRIDWARP_HAS_VULKAN ON PARENT_SCOPE)
    message(STATUS "gridwarp: Vulkan shaders and runtime")
  elseif(GRIDWARP_VULKAN)
    gridwarp_go_without(VULKAN "glslc or Vulkan's headers were not found")
  endif()
  if(NOT GRIDWARP_GLSLC OR NOT (GRIDWARP_VULKAN OR GRIDWARP_METAL))
    return()
  endif()

  set(folder ${PROJECT_SOURCE_DIR}/src/shaders/glsl)
  set(embedded ${PROJECT_BINARY_DIR}/shaders/embedded.cpp)
  file(GLOB inputs CONFIGURE_DEPENDS ${folder}/*)
  list(JOIN shader_names "," names)
  add_custom_command(OUTPUT ${embedded} VERBATIM COMMENT "Compiling the shaders"
    DEPENDS ${inputs} ${PROJECT_SOURCE_DIR}/cmake/embed_shaders.cmake
    COMMAND ${CMAKE_COMMAND} -Dglslc=${GRIDWARP_GLSLC} -Dtranslator=${translator} -Dfolder=${folder}
      -Dnames=${names} -Doutput=${embedded} -P ${PROJECT_SOURCE_DIR}/cmake/embed_shaders.cmake)
  target_sources(gridwarp PRIVATE ${embedded})
  target_compile_definitions(gridwarp PRIVATE GRIDWARP_HAS_SHADERS)
endfunction()
