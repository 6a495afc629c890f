#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace plimsoll::server {

struct Settings {
  std::string host = "127.0.0.1";
  uint16_t port = 8080;                      // 0 takes any free one
  std::string api_key;                       // empty if none is needed
  std::vector<std::string> allowed_hosts;    // names besides localhost and `host`
  std::vector<std::string> allowed_origins;  // web pages besides the server's own
  double keep_alive_seconds = 10;
  double drain_seconds = 30;
  std::optional<double> unload_seconds;  // for which a model may be idle; never, if it is left out
};

}  // namespace plimsoll::server
