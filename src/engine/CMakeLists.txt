plimsoll_layer(engine LINKS plimsoll_plan plimsoll_text)
