#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "hub/settings.h"
#include "plimsoll/result.h"

namespace plimsoll {

// Given each piece of a body, and an empty piece now and then while none arrives. An error ends the transfer.
using BodySink = std::function<Status(std::string_view piece)>;

struct HttpPage {
  std::string body;
  std::string next_query;  // "?cursor=..." if a further page follows
};

// Requests to the hub, over connections that are kept open. A `route` is what follows the endpoint, so the token goes
// nowhere else; libcurl withholds it when a redirect leaves the host. `subject` names what is asked for, in errors.
class HttpClient {
 public:
  explicit HttpClient(HubSettings settings);

  Result<HttpPage> get_page(const std::string& route, const std::string& subject);
  // Delivers exactly the bytes [begin, end), or fails.
  Status get_range(const std::string& route, const std::string& subject, uint64_t begin, uint64_t end,
                   const BodySink& sink);

 private:
  struct Transfer;
  Status perform(const std::string& route, Transfer& transfer);

  HubSettings settings_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// Percent-encodes a path, keeping its slashes.
std::string escape_url_path(std::string_view path);

}  // namespace plimsoll
