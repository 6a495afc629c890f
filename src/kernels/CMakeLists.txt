find_package(hwy 1.4 REQUIRED)
plimsoll_layer(kernels LINKS plimsoll_formats hwy::hwy)
# What is left: AVX-512 with VNNI and VBMI2, AVX2 and the SSE2 baseline; NEON with BF16 and without. The others would
# only add copies of the same code, or lack the fixed-size vectors that the kernels keep in arrays.
target_compile_definitions(plimsoll_kernels PRIVATE PLIMSOLL_PRODUCTS=usual_products
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_NEON|HWY_ALL_SVE)")

# Highway has no target for some processors with a dot product of bytes. For those, matmul() is compiled once more for
# the nearest target, in namespaces of its own, and dot-inl.h adds that one instruction.
function(add_products name target)
  file(GLOB sources CONFIGURE_DEPENDS matmul*.cc)
  list(FILTER sources EXCLUDE REGEX "transposed")
  add_library(${name} OBJECT ${sources})
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF EXCLUDE_FROM_ALL ON)
  target_link_libraries(${name} PRIVATE plimsoll_formats hwy::hwy)
  target_compile_options(${name} PRIVATE -O2)
  target_compile_definitions(${name} PRIVATE PLIMSOLL_PRODUCTS=${name} PLIMSOLL_ADDS_DOT N_${target}=N_${name}
    HWY_COMPILE_ONLY_STATIC HWY_BASELINE_TARGETS=HWY_${target})
  target_sources(plimsoll_kernels PRIVATE $<TARGET_OBJECTS:${name}>)
  set_property(GLOBAL APPEND PROPERTY PLIMSOLL_PRODUCT_OBJECTS $<TARGET_OBJECTS:${name}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_products(avx_vnni_products AVX2)
  add_products(avx512_vnni_products AVX3)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_products(neon_dot_products NEON_WITHOUT_AES)
endif()
