// HTTP/1.1 in bounded memory. One event loop holds every connection, reads requests and gives the quick answers. A
// request with work to do borrows a thread once it has arrived whole. Whatever a slow client holds is taken from it
// when another needs it.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "base/json_writer.h"
#include "plimsoll/bytes.h"
#include "server/budget.h"

namespace plimsoll::server {

// Lives until its response has been sent.
struct HttpRequest {
  // Empty if there is none.
  std::string_view header(std::string_view name) const;
  bool disconnected() const;
  void free_body();

  std::string method;
  std::string path;                    // decoded, and without the query
  std::string headers;                 // each name and each value, followed by a line feed
  std::optional<uint64_t> body_bytes;  // as sent, unless it comes in chunks
  Budget::Lease body_room;
  std::string body;
  // If set, it is given the body in pieces, and only what it keeps counts towards the limit. It may hold 2 KiB.
  std::function<void(std::string_view bytes, FunctionRef<void(std::string_view)> keep)> body_filter;
  int socket = -1;
};

struct HttpResponse {
  int status = 200;
  std::string content_type = "application/json";
  std::vector<std::pair<std::string, std::string>> headers;
  // Gives the body in pieces.
  std::function<void(ByteSink)> write_body;
};

enum class HttpFault : uint8_t { kMalformed, kHeadTooLarge, kBodyTooLarge, kNoRoom, kTooSlow };

class HttpHandler {
 public:
  // These two run on the loop, and must not wait. Their responses are held whole, and so must be small.
  // With no response from the head alone, the body is read and answer() is called.
  virtual std::optional<HttpResponse> answer_head(HttpRequest& request) = 0;
  virtual HttpResponse answer_fault(const HttpRequest& request, HttpFault fault) = 0;
  // Runs on a responder's thread, as does the response's write_body.
  virtual HttpResponse answer(HttpRequest& request) = 0;

 protected:
  ~HttpHandler() = default;
};

struct HttpLimits {
  static constexpr Bytes kHead = KiB(32);
  static constexpr Bytes kSmallBody = KiB(32);  // needs no room in `bodies`
  static constexpr Bytes kFilteredBody = MiB(64);

  Bytes stacks() const;
  Bytes heap() const;  // apart from what the handler allocates

  uint32_t connections = 2048;
  uint32_t responders = 1;
  Bytes buffers = MiB(8);  // heads, small bodies and quick answers, of all connections together
  Bytes body;
  Bytes bodies;                                    // the larger ones together
  std::chrono::milliseconds silence{120'000};      // after which a connection that waits for its client is closed
  std::chrono::milliseconds tolerated_lag{1'000};  // see Pace
};

class HttpServer {
 public:
  // Port 0 takes any free port. Connections wait until serve() is called.
  static Result<std::unique_ptr<HttpServer>> bind(const std::string& host, uint16_t port, const HttpLimits& limits);
  virtual ~HttpServer() = default;

  virtual uint16_t port() const = 0;
  virtual Status serve(HttpHandler& handler) = 0;
  // Stops listening, and waits for the responses in progress until `end`. It then drops their clients, and waits for
  // the handler's calls to return.
  virtual void finish(std::chrono::steady_clock::time_point end) = 0;

  // Drops the client that is furthest behind in reading a response. False if none lags. For any thread.
  virtual bool drop_slowest_reader() = 0;
};

}  // namespace plimsoll::server
