add_library(plimsoll_flags INTERFACE)
target_include_directories(plimsoll_flags INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
# Without -ffp-contract=off the compiler would choose where to fuse, and so which bits come out.
target_compile_options(plimsoll_flags INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Werror>)

# So that the library can go into a shared object. Programs get the same flags, which lets them share its precompiled
# headers, and calls within a file are still inlined. A Quick build is never installed.
if(NOT CMAKE_BUILD_TYPE STREQUAL Quick)
  target_compile_options(plimsoll_flags INTERFACE -fPIC -fno-semantic-interposition)
endif()

# plimsoll_layer(NAME LINKS target...): the sources below the current folder, as target plimsoll_NAME.
function(plimsoll_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(plimsoll_${name} STATIC ${sources})
  target_link_libraries(plimsoll_${name} PUBLIC plimsoll_flags ${layer_LINKS})
endfunction()
