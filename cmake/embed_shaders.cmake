# Run at build time by shaders.cmake. Writes `output`, which defines shaders::embedded().
get_filename_component(work ${output} DIRECTORY)
file(MAKE_DIRECTORY ${work})
string(REPLACE "," ";" names ${names})

function(compile name result)
  execute_process(COMMAND ${glslc} -Werror --target-env=vulkan1.0 ${ARGN} ${folder}/${name}.comp
    -o ${work}/${result} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(arrays "")
set(table "")
foreach(name ${names})
  compile(${name} ${name}.words -O -mfmt=num)
  string(APPEND arrays "const std::uint32_t ${name}_words[] = {\n#include \"${name}.words\"\n};\n")
  set(msl "")
  if(translator)
    # Not optimised, so that the MSL keeps its functions and names.
    compile(${name} ${name}.spv)
    execute_process(COMMAND ${translator} --msl --msl-version 20100 --msl-decoration-binding
      --msl-force-native-arrays
      ${work}/${name}.spv OUTPUT_VARIABLE msl COMMAND_ERROR_IS_FATAL ANY)
    # torch.mps.compile_shader cannot set function constants, so msl_of() defines macros.
    string(REGEX REPLACE
      "constant int [A-Za-z0-9_]+ \\[\\[function_constant\\(([0-9]+)\\)\\]\\];\n(constant int [A-Za-z0-9_]+ =) [^\n]*"
      "\\2 GRIDWARP_CONSTANT_\\1;" msl "${msl}")
  endif()
  string(APPEND table "    {\"${name}\", ${name}_words, R\"msl(${msl})msl\"},\n")
endforeach()

file(WRITE ${output} "// Made by cmake/embed_shaders.cmake.
#include \"shaders/library.h\"

namespace gridwarp::shaders {
namespace {
${arrays}
constexpr Embedded kAll[] = {
${table}};
}  // namespace

std::span<const Embedded> embedded() { return kAll; }
}  // namespace gridwarp::shaders
")
