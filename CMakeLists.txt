cmake_minimum_required(VERSION 3.25)
project(plimsoll VERSION 0.1.0 LANGUAGES CXX)

option(PLIMSOLL_TESTS "Build the tests" ON)
option(PLIMSOLL_PYTHON "Build the Python module" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

include(cmake/layers.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

# Each layer includes and links only those before it, which tools/check_layers.py checks.
foreach(layer base io formats text kernels store compute model plan engine reason hub server cli cluster python)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${layer}/CMakeLists.txt)
    add_subdirectory(src/${layer})
  endif()
  if(layer STREQUAL PLIMSOLL_LAST_LAYER)
    break()
  endif()
endforeach()

if(TARGET plimsoll AND NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(PLIMSOLL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(NOT PLIMSOLL_FUZZ)
  include(cmake/precompiled_headers.cmake)
endif()
if(CMAKE_BUILD_TYPE STREQUAL Quick)
  include(cmake/quick.cmake)
endif()
