# The build type Quick, for the sanitizers and the emulator, where compiling takes longer than running. Only the kernels
# are optimised.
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
