# These run on Mesa's software device alone, whatever GPUs the machine has.
find_file(LAVAPIPE_MANIFEST lvp_icd.${CMAKE_SYSTEM_PROCESSOR}.json PATH_SUFFIXES share/vulkan/icd.d REQUIRED)
find_path(VULKAN_LAYERS VkLayer_khronos_validation.json PATH_SUFFIXES share/vulkan/explicit_layer.d REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_test_program(gpu_test plimsoll_engine ${sources})

# The fast unwinder stops at the first frame of the driver's.
set(leak_options
  suppressions=${CMAKE_CURRENT_SOURCE_DIR}/foreign_leaks.txt:fast_unwind_on_malloc=0:malloc_context_size=8)

function(add_gpu_test subgroup filter)
  math(EXPR bits "32 * ${subgroup}")
  add_test(NAME gpu.${subgroup} COMMAND gpu_test --gtest_brief=1 --gtest_filter=${filter}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set(environment VK_DRIVER_FILES=${LAVAPIPE_MANIFEST} LP_NATIVE_VECTOR_WIDTH=${bits} VK_LAYER_PATH=${VULKAN_LAYERS}
    VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation MESA_SHADER_CACHE_DIR=${PROJECT_BINARY_DIR}/shader-cache
    LSAN_OPTIONS=${leak_options})
  set_tests_properties(gpu.${subgroup} PROPERTIES ENVIRONMENT "${environment}" COST 100
    FAIL_REGULAR_EXPRESSION "Validation (Error|Warning)")
endfunction()

add_gpu_test(8 *)
add_gpu_test(4 Gpu/EachFamily.*:Kernels.RunWith*)
add_gpu_test(16 Gpu/EachFamily.*:Kernels.RunWith*)
