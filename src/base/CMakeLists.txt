find_library(HWLOC_LIBRARY hwloc REQUIRED) # its pkg-config file asks for libxml2's headers
plimsoll_layer(base LINKS fmt::fmt Threads::Threads ${HWLOC_LIBRARY})
target_link_libraries(plimsoll_base PRIVATE nlohmann_json::nlohmann_json PkgConfig::utf8proc)
