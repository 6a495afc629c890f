# cmake -S . -B build -DCMAKE_PREFIX_PATH=WHERE_PLIMSOLL_IS_INSTALLED && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(plimsoll_examples LANGUAGES CXX)

find_package(plimsoll 0.1 REQUIRED)

foreach(example plan generate fork chat)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE plimsoll::plimsoll)
endforeach()
