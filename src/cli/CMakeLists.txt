find_package(CLI11 REQUIRED)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET GLOBAL libedit)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(plimsoll_cli OBJECT ${sources})
target_link_libraries(plimsoll_cli PUBLIC plimsoll_engine plimsoll_hub plimsoll_server CLI11::CLI11 PkgConfig::libedit
  nlohmann_json::nlohmann_json)
target_compile_definitions(plimsoll_cli PRIVATE PLIMSOLL_VERSION="${PROJECT_VERSION}")
# CLI11's templates take long to optimise, and run once.
set_source_files_properties(arguments.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

add_executable(plimsoll main.cc)
target_link_libraries(plimsoll PRIVATE plimsoll_cli)
