find_package(PkgConfig REQUIRED)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
plimsoll_layer(text LINKS plimsoll_formats PkgConfig::pcre2 PkgConfig::utf8proc nlohmann_json::nlohmann_json)
