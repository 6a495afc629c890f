pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
plimsoll_layer(text LINKS plimsoll_formats PkgConfig::pcre2 PkgConfig::utf8proc nlohmann_json::nlohmann_json)
