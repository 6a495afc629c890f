# Only headers are wanted, and those come without Boost's own CMake package.
find_path(BOOST_INCLUDE_DIR boost/beast/version.hpp REQUIRED)
find_package(OpenSSL REQUIRED)

foreach(extension html css js)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/page/page.${extension})
  file(READ ${source} page_${extension})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
endforeach()
configure_file(page/page_files.h.in generated/page_files.h @ONLY)

plimsoll_layer(server LINKS plimsoll_reason)
target_link_libraries(plimsoll_server PRIVATE simdjson::simdjson OpenSSL::Crypto)
target_include_directories(plimsoll_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_include_directories(plimsoll_server SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
# Nothing here is hot, and smaller code is a smaller line in the plan.
target_compile_options(plimsoll_server PRIVATE $<$<CONFIG:Release>:-Os> -ffunction-sections)
target_link_options(plimsoll_server INTERFACE -Wl,--gc-sections)
