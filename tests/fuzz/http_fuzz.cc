// Reads the input as the bytes of one connection. What comes out must not depend on how they are split.
#include <fmt/format.h>

#include "base/errors.h"
#include "fuzz/fuzz_target.h"
#include "server/http/request_parser.h"

namespace plimsoll::server {
namespace {

using Step = RequestParser::Step;

constexpr Bytes kMostBody(256);

// The whole requests, up to the first that is malformed or unfinished.
std::string requests_in(std::string_view bytes, size_t piece) {
  std::string seen, input;
  std::unique_ptr<RequestParser> parser = RequestParser::create(kMostBody);
  while (true) {
    std::string_view rest = input;
    const Step step = parser->read(rest);
    input.erase(0, input.size() - rest.size());
    const HttpRequest& request = parser->request;
    CHECK(Bytes(request.body.size()) <= kMostBody);
    if (step == Step::kFault || (step == Step::kNeedsInput && bytes.empty())) return seen;
    if (step == Step::kNeedsInput) {
      input += bytes.substr(0, piece);
      bytes.remove_prefix(std::min(piece, bytes.size()));
    }
    if (step != Step::kWhole) continue;
    CHECK(request.body_bytes.value_or(request.body.size()) == request.body.size());
    seen += fmt::format("{} {} {} {}\n{}\n{}\n", request.method, request.path, request.header("host"),
                        parser->framing.keep_alive, request.headers, request.body);
    parser = RequestParser::create(kMostBody);
  }
}

}  // namespace
}  // namespace plimsoll::server

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes = plimsoll::as_text(data, size);
  const std::string whole = plimsoll::server::requests_in(bytes, size);
  for (const size_t piece : {1, 7}) {
    const std::string split = plimsoll::server::requests_in(bytes, piece);
    CHECK(split == whole);
  }
  return 0;
}
