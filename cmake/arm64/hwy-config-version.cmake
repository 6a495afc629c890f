include(${TOOLCHAIN}/lib/cmake/hwy/hwy-config-version.cmake)
