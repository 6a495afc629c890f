plimsoll_layer(formats LINKS plimsoll_base simdjson::simdjson)
target_link_libraries(plimsoll_formats PRIVATE nlohmann_json::nlohmann_json)
