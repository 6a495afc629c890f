# Only headers are wanted, and those come without Boost's own CMake package.
find_path(BOOST_INCLUDE_DIR boost/beast/version.hpp REQUIRED)
find_package(OpenSSL REQUIRED)
pkg_check_modules(cmark REQUIRED IMPORTED_TARGET GLOBAL libcmark-gfm)

file(GLOB page_sources CONFIGURE_DEPENDS page/*.html page/*.css page/*.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_sources})
foreach(source ${page_sources})
  cmake_path(GET source FILENAME name)
  file(READ ${source} text)
  string(APPEND page_files "    {\"/${name}\", R\"page(${text})page\"},\n")
endforeach()
configure_file(page/page_files.h.in generated/page_files.h @ONLY)
# cmark-gfm 0.29's extensions include a config.h that is not installed, and from which C++ needs nothing.
file(CONFIGURE OUTPUT generated/config.h CONTENT "")

plimsoll_layer(server LINKS plimsoll_reason plimsoll_hub)
target_link_libraries(plimsoll_server PRIVATE simdjson::simdjson OpenSSL::Crypto PkgConfig::cmark)
target_compile_definitions(plimsoll_server PRIVATE PLIMSOLL_VERSION="${PROJECT_VERSION}")
target_include_directories(plimsoll_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_include_directories(plimsoll_server SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
# Nothing here is hot, and smaller code is a smaller line in the plan.
target_compile_options(plimsoll_server PRIVATE $<$<CONFIG:Release>:-Os> -ffunction-sections)
target_link_options(plimsoll_server INTERFACE -Wl,--gc-sections)
