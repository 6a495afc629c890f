# Debian's fmt is too old, so it is compiled from the pinned headers.
file(CONFIGURE OUTPUT fmt.cpp CONTENT [[
#include <fmt/format-inl.h>
// The headers declare these as extern.
template char fmt::detail::decimal_point_impl<char>(fmt::locale_ref);
template auto fmt::detail::thousands_sep_impl<char>(fmt::locale_ref) -> fmt::detail::thousands_sep_result<char>;
]])
add_library(fmt STATIC ${CMAKE_CURRENT_BINARY_DIR}/fmt.cpp)
add_library(fmt::fmt ALIAS fmt)
