plimsoll_layer(gpu LINKS plimsoll_model)
