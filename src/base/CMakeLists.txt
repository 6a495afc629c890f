plimsoll_layer(base LINKS fmt::fmt Threads::Threads)
target_link_libraries(plimsoll_base PRIVATE nlohmann_json::nlohmann_json PkgConfig::utf8proc)
