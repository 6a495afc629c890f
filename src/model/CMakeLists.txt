plimsoll_layer(model LINKS plimsoll_formats)
