# The build type Quick, for clang-tidy, the sanitizers and the emulator, where compiling takes longer than running.
# Only the kernels are optimised, and the libraries' headers are parsed once.

set(standard_headers algorithm array atomic bit charconv chrono cmath filesystem fstream functional list map memory
    mutex numeric optional random ranges set span sstream string thread variant vector fmt/format.h)
set(test_headers ${standard_headers} gmock/gmock.h)

file(CONFIGURE OUTPUT empty.cpp CONTENT "")
foreach(kind standard test)
  list(TRANSFORM ${kind}_headers REPLACE ".+" "<\\0>")
  add_library(${kind}_headers OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(${kind}_headers PRIVATE plimsoll_flags fmt::fmt)
  target_precompile_headers(${kind}_headers PRIVATE ${${kind}_headers})
endforeach()
find_package(GTest REQUIRED)
target_link_libraries(test_headers PRIVATE GTest::gmock)

function(reuse_headers kind folder)
  get_property(targets DIRECTORY ${folder} PROPERTY BUILDSYSTEM_TARGETS)
  list(REMOVE_ITEM targets plimsoll_kernels)
  foreach(target ${targets})
    target_precompile_headers(${target} REUSE_FROM ${kind}_headers)
  endforeach()
endfunction()

get_property(folders DIRECTORY PROPERTY SUBDIRECTORIES)
list(FILTER folders INCLUDE REGEX "/src/[^/]+$")
foreach(folder ${folders})
  reuse_headers(standard ${folder})
endforeach()
reuse_headers(test tests)

set(PLIMSOLL_KERNEL_FLAGS -O2 CACHE STRING "Flags for the kernels in a Quick build")
separate_arguments(kernel_flags UNIX_COMMAND "${PLIMSOLL_KERNEL_FLAGS}")
target_compile_options(plimsoll_kernels PRIVATE ${kernel_flags})
