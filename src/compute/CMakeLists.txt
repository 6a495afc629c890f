find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h REQUIRED)
find_program(GLSLC glslc REQUIRED)

# Each shader becomes a list of words, once for devices with VK_KHR_shader_fma and once for the others. They are made
# while configuring, so that clang-tidy finds them too.
file(GLOB shader_sources CONFIGURE_DEPENDS vulkan/shaders/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shader_sources})
list(FILTER shader_sources INCLUDE REGEX "\\.comp$")
foreach(source ${shader_sources})
  cmake_path(GET source STEM name)
  foreach(fma HAS_FMA LACKS_FMA)
    execute_process(COMMAND ${GLSLC} -Werror -O --target-env=vulkan1.2 -D${fma} -mfmt=c -o - ${source}
      OUTPUT_VARIABLE words COMMAND_ERROR_IS_FATAL ANY)
    string(APPEND arrays "constexpr uint32_t ${name}_${fma}[] = ${words};\n")
  endforeach()
  string(APPEND entries "    {\"${name}\", ${name}_LACKS_FMA, ${name}_HAS_FMA},\n")
endforeach()
configure_file(vulkan/shader_code.h.in generated/shader_code.h @ONLY)

plimsoll_layer(compute LINKS plimsoll_store ${CMAKE_DL_LIBS})
target_include_directories(plimsoll_compute PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_include_directories(plimsoll_compute SYSTEM PUBLIC ${VULKAN_INCLUDE_DIR})
