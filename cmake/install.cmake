# What `cmake --install` lays out: the program, libplimsoll.a with its headers and CMake package, and the manual.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

option(PLIMSOLL_BUNDLE "Install the shared libraries that do not come from the system" ON)
set(dependency_folder ${CMAKE_INSTALL_LIBDIR})
if(PLIMSOLL_BUNDLE)
  string(APPEND dependency_folder /plimsoll)
endif()
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/plimsoll)

# One archive of every layer below the server and the command line.
get_property(layers DIRECTORY PROPERTY SUBDIRECTORIES)
list(TRANSFORM layers REPLACE ".*/" "")
list(REMOVE_ITEM layers server cli cluster python)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_OBJECTS:plimsoll_\\0>" OUTPUT_VARIABLE objects)
get_property(products GLOBAL PROPERTY PLIMSOLL_PRODUCT_OBJECTS)
add_library(plimsoll_library STATIC ${objects} ${products})
set_target_properties(plimsoll_library PROPERTIES OUTPUT_NAME plimsoll LINKER_LANGUAGE CXX)

# install(TARGETS) would pad the built program's search path with empty entries, which stand for the current folder.
# This entry makes the room instead, and install-dependencies.cmake removes the others.
file(RELATIVE_PATH way_to_dependencies /${CMAKE_INSTALL_BINDIR} /${dependency_folder})
set_target_properties(plimsoll PROPERTIES BUILD_RPATH "$ORIGIN/${way_to_dependencies}")
install(PROGRAMS $<TARGET_FILE:plimsoll> TYPE BIN)
install(TARGETS plimsoll_library)
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(FILES README.md TYPE DOC OPTIONAL)
install(DIRECTORY docs examples TYPE DOC)

configure_package_config_file(cmake/plimsoll-config.cmake.in plimsoll-config.cmake
  INSTALL_DESTINATION ${package_folder} PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR dependency_folder)
write_basic_package_version_file(plimsoll-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/plimsoll-config.cmake ${PROJECT_BINARY_DIR}/plimsoll-config-version.cmake
  DESTINATION ${package_folder})

configure_file(cmake/install-dependencies.cmake.in install-dependencies.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/install-dependencies.cmake)
