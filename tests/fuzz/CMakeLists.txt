# Each NAME_fuzz.cc becomes a program that replays the files it is given or, with PLIMSOLL_FUZZ, a fuzzer.
option(PLIMSOLL_FUZZ "Link the fuzz targets with libFuzzer" OFF)

add_library(fuzz_driver INTERFACE)
target_include_directories(fuzz_driver INTERFACE ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(fuzz_driver INTERFACE PLIMSOLL_TEST_DATA="tests/data")
if(PLIMSOLL_FUZZ)
  # The parsers in the store and the model, without the kernels, which take long to compile with sanitizers.
  file(GLOB parsers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/model/spec.cc ${PROJECT_SOURCE_DIR}/src/model/families/*.cc
    ${PROJECT_SOURCE_DIR}/src/store/di[gs]*.cc ${PROJECT_SOURCE_DIR}/src/store/pages.cc
    ${PROJECT_SOURCE_DIR}/src/store/cache_thread.cc)
  add_library(fuzzed_parsers STATIC ${parsers})
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
  target_link_libraries(fuzzed_parsers PUBLIC plimsoll_formats PkgConfig::xxhash)
  target_link_libraries(fuzz_driver INTERFACE plimsoll_text fuzzed_parsers)
  target_link_options(fuzz_driver INTERFACE -fsanitize=fuzzer)
else()
  add_library(fuzz_replay STATIC replay.cc)
  target_link_libraries(fuzz_replay PRIVATE plimsoll_flags)
  target_link_libraries(fuzz_driver INTERFACE fuzz_replay plimsoll_text plimsoll_model)
  target_compile_options(fuzz_driver INTERFACE -O0)
endif()

add_custom_target(fuzzers)
file(GLOB targets CONFIGURE_DEPENDS *_fuzz.cc)
foreach(source ${targets})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzz_driver)
  add_dependencies(fuzzers ${name})
endforeach()
# These files need nothing else of their layers.
target_sources(request_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/src/server/media_trimmer.cc)
target_sources(http_fuzz PRIVATE
  ${PROJECT_SOURCE_DIR}/src/server/http/request_parser.cc ${PROJECT_SOURCE_DIR}/src/server/budget.cc)
target_include_directories(http_fuzz SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
target_sources(expert_request_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/src/compute/ranks/request.cc)
target_sources(lark_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/src/server/api/lark.cc)
target_sources(markdown_fuzz PRIVATE
  ${PROJECT_SOURCE_DIR}/src/server/markdown.cc ${PROJECT_SOURCE_DIR}/src/server/json_input.cc)
target_include_directories(markdown_fuzz PRIVATE ${PROJECT_BINARY_DIR}/src/server/generated)
target_link_libraries(markdown_fuzz PRIVATE PkgConfig::cmark)
