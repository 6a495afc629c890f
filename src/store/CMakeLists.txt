find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
plimsoll_layer(store LINKS plimsoll_io plimsoll_kernels PkgConfig::xxhash)
