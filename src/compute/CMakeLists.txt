plimsoll_layer(compute LINKS plimsoll_store)
