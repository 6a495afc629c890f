plimsoll_layer(reason LINKS plimsoll_engine)
