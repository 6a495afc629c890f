add_library(plimsoll_flags INTERFACE)
target_include_directories(plimsoll_flags INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
# Without -ffp-contract=off the compiler would choose where to fuse, and so which bits come out.
target_compile_options(plimsoll_flags INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Werror>)

# plimsoll_layer(NAME LINKS target...): the sources below the current folder, as target plimsoll_NAME.
function(plimsoll_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(plimsoll_${name} STATIC ${sources})
  target_link_libraries(plimsoll_${name} PUBLIC plimsoll_flags ${layer_LINKS})
endfunction()
