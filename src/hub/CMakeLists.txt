find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL REQUIRED)
plimsoll_layer(hub LINKS plimsoll_engine CURL::libcurl OpenSSL::Crypto)
