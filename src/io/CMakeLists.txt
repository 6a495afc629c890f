find_package(PkgConfig REQUIRED)
pkg_check_modules(uring REQUIRED IMPORTED_TARGET liburing)
plimsoll_layer(io LINKS plimsoll_base PkgConfig::uring)
