# Parsing the libraries' headers is a third of a build, so they are parsed once for each way of compiling.

set(standard_headers algorithm array atomic bit charconv chrono cmath filesystem fstream functional list map memory
    mutex numeric optional random ranges set span sstream string thread variant vector fmt/format.h)
list(TRANSFORM standard_headers REPLACE ".+" "<\\0>")
file(CONFIGURE OUTPUT empty.cpp CONTENT "")

function(precompile kind)
  add_library(${kind}_headers OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(${kind}_headers PRIVATE plimsoll_flags fmt::fmt)
  target_precompile_headers(${kind}_headers PRIVATE ${standard_headers} ${ARGN})
endfunction()

function(reuse_headers kind folder)
  get_property(targets DIRECTORY ${folder} PROPERTY BUILDSYSTEM_TARGETS)
  list(REMOVE_ITEM targets examples slow_disk)
  foreach(target ${targets})
    target_precompile_headers(${target} REUSE_FROM ${kind}_headers)
  endforeach()
endfunction()

precompile(standard)
get_property(folders DIRECTORY PROPERTY SUBDIRECTORIES)
list(FILTER folders INCLUDE REGEX "/src/[^/]+$")
list(FILTER folders EXCLUDE REGEX "/(kernels|server|python)$") # these have flags of their own
foreach(folder ${folders})
  reuse_headers(standard ${folder})
endforeach()
if(TARGET plimsoll_server)
  target_precompile_headers(plimsoll_server PRIVATE ${standard_headers})
endif()

if(PLIMSOLL_TESTS)
  find_package(GTest REQUIRED)
  precompile(test <gmock/gmock.h>)
  target_link_libraries(test_headers PRIVATE GTest::gmock)
  target_compile_options(test_headers PRIVATE -O0)
  reuse_headers(test tests)
  if(TARGET gpu_test)
    reuse_headers(test tests/gpu)
  endif()
endif()
