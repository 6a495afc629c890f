plimsoll_layer(plan LINKS plimsoll_model)
