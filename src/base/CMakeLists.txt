plimsoll_layer(base LINKS fmt::fmt Threads::Threads)
