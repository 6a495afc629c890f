add_library(plimsoll_cuda STATIC without_cuda.cc)
target_link_libraries(plimsoll_cuda PUBLIC plimsoll_gpu)
