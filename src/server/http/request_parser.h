#pragma once

#include "server/http.h"

namespace plimsoll::server {

// Reads one request from bytes as they come.
class RequestParser {
 public:
  enum class Step : uint8_t { kNeedsInput, kHead, kWhole, kFault };
  // How the request is framed. Known once the head is in.
  struct Framing {
    bool http_1_1 = true, keep_alive = false;
  };

  static std::unique_ptr<RequestParser> create(Bytes most_body);
  virtual ~RequestParser() = default;

  // Removes from `input` what it has read. It stops at the end of the head, and at the end of the request.
  virtual Step read(std::string_view& input) = 0;

  HttpRequest request;
  Framing framing;
  HttpFault fault = HttpFault::kMalformed;
};

}  // namespace plimsoll::server
