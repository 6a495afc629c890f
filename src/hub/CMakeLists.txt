find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL REQUIRED)
plimsoll_layer(hub LINKS plimsoll_formats CURL::libcurl OpenSSL::Crypto)
