plimsoll_layer(formats LINKS plimsoll_base simdjson::simdjson)
