// Requests to the hub, made again until they succeed or patience runs out.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "hub/http.h"

namespace plimsoll {

// For how many seconds in all to pause between tries that bring no byte.
struct Patience {
  int64_t unreachable;
  int64_t failing;
  int64_t throttled;  // the server asks for the pause
};

inline constexpr Patience kWithAFallback{0, 4, 4};
// Someone without a network should hear of it soon.
inline constexpr Patience kForFirstContact{10, 120, 3600};
inline constexpr Patience kForHeaders{120, 120, 3600};
inline constexpr Patience kForDownloads{3600, 3600, 3600};

struct Watcher {
  std::function<Status()> check;  // called often; an error ends the request
  std::function<void(const std::string&)> warn;
};

// `route` is what follows the endpoint, so the token goes nowhere else.
struct HubResource {
  std::string route;
  std::string subject;  // its name in messages
};

struct HubPage {
  std::string body;
  std::string next_query;  // "?cursor=..." if a further page follows
};

// For one thread at a time.
class HubClient {
 public:
  HubClient(const HubSettings& settings, Watcher watcher)
      : settings_(settings), watcher_(std::move(watcher)), http_(settings) {}

  Result<HubPage> get_page(const HubResource& page, const Patience& patience);
  // Delivers exactly the range, each byte once and no empty piece, or fails.
  Status get_range(const HubResource& file, ByteRange range, const Patience& patience, const BodySink& sink);
  // Whether the latest range came as one, and not cut out of the whole file.
  bool server_has_ranges() const { return server_has_ranges_; }

 private:
  // The tries since a byte last arrived.
  struct Backoff {
    int failures = 0;
    double paused_seconds = 0;
  };

  // Where the hub last sent us for a file. Going straight there spares the hub's limit on requests.
  struct SignedUrl {
    std::string route;
    std::string url;
    bool has_worked_again = false;
  };

  Result<HttpAnswer> ask_hub(const std::string& route, const std::optional<ByteRange>& range, const BodySink& sink);
  Result<HttpAnswer> try_range(const std::string& route, const ByteRange& range, const BodySink& sink);
  bool is_from_hub(const HttpAnswer& answer) const;
  bool may_pass(const HttpAnswer& answer) const;
  Error explain(const HttpAnswer& answer, const std::string& subject) const;
  // Waits for the next try, or gives the error if there is to be none.
  Status pause_after(const HttpAnswer& answer, const std::string& subject, const Patience& patience, Backoff& backoff);

  HubSettings settings_;
  Watcher watcher_;
  HttpClient http_;
  SignedUrl signed_;
  bool reuses_signed_urls_ = true;
  bool server_has_ranges_ = false;
};

}  // namespace plimsoll
