plimsoll_layer(store LINKS plimsoll_io plimsoll_kernels)
