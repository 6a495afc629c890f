// HTTP/1.1 in bounded memory: a fixed number of threads, each serving one request on one connection at a time. Further
// connections wait in the kernel's backlog.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "plimsoll/bytes.h"

namespace plimsoll::server {

// Returns false when no more is wanted, or can be taken.
using ByteSink = FunctionRef<bool(std::string_view bytes)>;

// Lives until its response has been sent.
class HttpRequest {
 public:
  virtual std::string_view method() const = 0;
  virtual std::string_view path() const = 0;
  // Empty if there is none.
  virtual std::string_view header(const char* name) const = 0;
  // Only for POST. False unless all of it arrived in time and was taken.
  virtual bool read_body(ByteSink sink) const = 0;
  virtual bool disconnected() const = 0;

 protected:
  ~HttpRequest() = default;
};

struct HttpResponse {
  int status = 200;
  std::string content_type = "application/json";
  std::vector<std::pair<std::string, std::string>> headers;
  // Called once the headers are out, to send the body in pieces.
  std::function<void(ByteSink)> write_body;
};

class HttpServer {
 public:
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  // What each connection may take, apart from what the handler allocates.
  static constexpr Bytes kStack = KiB(128);
  static constexpr Bytes kHeap = KiB(96);

  // Port 0 takes any free port. Connections wait until serve() is called.
  static Result<std::unique_ptr<HttpServer>> bind(const std::string& host, uint16_t port);
  // Stops listening, and waits for the responses in progress.
  virtual ~HttpServer() = default;

  virtual uint16_t port() const = 0;
  virtual Status serve(uint32_t connections, Handler handler) = 0;
};

}  // namespace plimsoll::server
