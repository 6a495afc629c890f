find_package(benchmark REQUIRED)

add_executable(kernels_bench EXCLUDE_FROM_ALL kernels_bench.cc)
target_link_libraries(kernels_bench PRIVATE plimsoll_kernels benchmark::benchmark)
target_include_directories(kernels_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
