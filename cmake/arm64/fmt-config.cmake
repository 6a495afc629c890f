# Debian's fmt is too old, so it is compiled from the pinned headers.
file(CONFIGURE OUTPUT fmt.cpp CONTENT "#include <fmt/format-inl.h>\n")
add_library(fmt STATIC ${CMAKE_CURRENT_BINARY_DIR}/fmt.cpp)
add_library(fmt::fmt ALIAS fmt)
