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

set(PLIMSOLL_BUILT_KERNELS "" CACHE FILEPATH "Another build's libplimsoll_kernels.a, to use as it is")
if(PLIMSOLL_BUILT_KERNELS)
  find_package(hwy REQUIRED)
  add_library(built_kernels STATIC IMPORTED)
  set_target_properties(built_kernels PROPERTIES IMPORTED_LOCATION ${PLIMSOLL_BUILT_KERNELS})
  target_link_libraries(built_kernels INTERFACE plimsoll_formats hwy::hwy)
  set_target_properties(plimsoll_kernels PROPERTIES SOURCES ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(plimsoll_kernels PUBLIC built_kernels)
else()
  target_compile_options(plimsoll_kernels PRIVATE -O2)
endif()
