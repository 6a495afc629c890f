plimsoll_layer(model LINKS plimsoll_compute)
