find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

function(add_test_program name library)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE ${library} GTest::gmock_main rapidcheck)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name} PRIVATE -O0) # The tests' own code takes longer to optimise than to run.
  target_compile_definitions(${name} PRIVATE PLIMSOLL_TEST_DATA="tests/data" PLIMSOLL_TEST_MODELS="build/test-models")
endfunction()

# Each folder named after a layer becomes the program LAYER_test.
get_property(layer_folders DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTY SUBDIRECTORIES)
foreach(folder ${layer_folders})
  cmake_path(GET folder FILENAME layer)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cc)
  if(NOT sources)
    continue()
  endif()
  add_test_program(${layer}_test plimsoll_${layer} ${sources})
  foreach(shard RANGE 3) # The engine's tests take longer than all the others together.
    add_test(NAME ${layer}.${shard} COMMAND ${layer}_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${layer}.${shard} PROPERTIES
      ENVIRONMENT "RC_PARAMS=seed=1;GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${shard}")
  endforeach()
endforeach()

if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(${PROJECT_SOURCE_DIR}/bench ${PROJECT_BINARY_DIR}/bench EXCLUDE_FROM_ALL)
  add_subdirectory(fuzz)
  add_library(slow_disk MODULE ${PROJECT_SOURCE_DIR}/tools/slow_disk.cc)
  target_link_libraries(slow_disk PRIVATE plimsoll_flags ${CMAKE_DL_LIBS})
  set_target_properties(slow_disk PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  if(TARGET plimsoll_engine)
    add_subdirectory(gpu)
  endif()
endif()
# The examples are a project of their own. This shows them to clang-tidy.
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.cc)
add_library(examples OBJECT EXCLUDE_FROM_ALL ${examples})
target_link_libraries(examples PRIVATE plimsoll_base)
