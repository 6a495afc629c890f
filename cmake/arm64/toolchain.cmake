# Builds for arm64 with conda-forge's compiler against the Debian tree that `make check-arm64` unpacks beside it.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ARM64_ENV TOOLCHAIN)
set(CMAKE_CXX_COMPILER ${ARM64_ENV}/bin/aarch64-conda-linux-gnu-g++)
set(CMAKE_SYSROOT ${ARM64_ENV}/debian)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_CROSSCOMPILING_EMULATOR ${ARM64_ENV}/bin/qemu-execve-aarch64 -L ${CMAKE_SYSROOT})

# This compiler does not know Debian's folders. Headers that Debian lacks come from the native environment.
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)
set(debian_libraries ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu)
set(CMAKE_CXX_FLAGS_INIT
  "-B${debian_libraries} -idirafter =/usr/include/aarch64-linux-gnu -idirafter ${TOOLCHAIN}/include")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wl,-rpath-link,${debian_libraries}")
set(ENV{PKG_CONFIG_LIBDIR} ${debian_libraries}/pkgconfig)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})
set(PKG_CONFIG_ARGN --dont-define-prefix)

set(VULKAN_INCLUDE_DIR ${CMAKE_SYSROOT}/usr/include CACHE PATH "")
set(fmt_DIR ${CMAKE_CURRENT_LIST_DIR} CACHE PATH "")
set(hwy_DIR ${CMAKE_CURRENT_LIST_DIR} CACHE PATH "")
