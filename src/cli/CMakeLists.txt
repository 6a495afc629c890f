find_package(CLI11 REQUIRED)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(plimsoll ${sources})
target_link_libraries(plimsoll PRIVATE plimsoll_engine plimsoll_hub plimsoll_server CLI11::CLI11 PkgConfig::libedit
  nlohmann_json::nlohmann_json)
target_compile_definitions(plimsoll PRIVATE PLIMSOLL_VERSION="${PROJECT_VERSION}")
# CLI11's templates take long to optimise, and run once.
set_source_files_properties(arguments.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
