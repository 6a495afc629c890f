find_package(hwy 1.4 REQUIRED)
plimsoll_layer(kernels LINKS plimsoll_formats hwy::hwy)
# What is left: AVX-512 with VNNI, AVX2 and the SSE2 baseline; NEON with and without dot products. The others would
# only add copies of the same code, or lack the fixed-size vectors that the kernels keep in arrays.
target_compile_definitions(plimsoll_kernels PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_NEON|HWY_ALL_SVE)")
