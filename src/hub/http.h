// One try at one request.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "hub/settings.h"
#include "plimsoll/result.h"

namespace plimsoll {

// Given each piece of a body, and an empty piece now and then while none arrives. An error ends the transfer.
using BodySink = std::function<Status(std::string_view piece)>;

// The bytes [begin, end) of a file.
struct ByteRange {
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t file_bytes = 0;
  bool accepts_whole_file = true;  // from a server that ignores ranges; what precedes `begin` is then read and dropped
};

struct HttpRequest {
  std::string url;
  std::string token;  // libcurl withholds it when a redirect leaves the URL's host, port or scheme
  std::optional<ByteRange> range;
};

struct HttpAnswer {
  enum class Outcome : uint8_t {
    kWhole,
    kRefused,   // by its status
    kBroken,    // the connection failed, or the body was not what was asked for
    kHopeless,  // as with a certificate that is not trusted
  };
  Outcome outcome = Outcome::kWhole;
  long status = 0;    // 0 if none came
  std::string cause;  // printable; of a refusal, the server's own words, if any
  std::string url;    // after redirects
  int64_t retry_after_seconds = 0;
  std::string next_query;  // "?cursor=..." if a further page follows
};

// Keeps its connections open between requests. For one thread at a time.
class HttpClient {
 public:
  explicit HttpClient(const HubSettings& settings);

  // Fails only if the sink does. The sink gets no byte of a refusal, and none outside the range.
  Result<HttpAnswer> get(const HttpRequest& request, const BodySink& sink);

 private:
  HubSettings settings_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// Percent-encodes a path, keeping its slashes.
std::string escape_url_path(std::string_view path);

}  // namespace plimsoll
