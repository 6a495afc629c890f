#include "server/http/request_parser.h"

#include <boost/beast/core/string.hpp>
#include <boost/beast/http/basic_parser.hpp>

#include <charconv>

#include "base/system.h"

namespace plimsoll::server {
namespace {

namespace http = boost::beast::http;
using Text = boost::beast::string_view;
using ErrorCode = boost::beast::error_code;

std::string path_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  std::string path;
  for (size_t i = 0; i < target.size(); ++i) {
    uint8_t byte = 0;
    const char* digits = target.data() + i + 1;
    const bool escaped =
        target[i] == '%' && i + 2 < target.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    path += escaped ? static_cast<char>(byte) : target[i];
    if (escaped) i += 2;
  }
  return path;
}

class BeastParser final : public RequestParser, private http::basic_parser<true> {
 public:
  explicit BeastParser(Bytes most_body) : most_body_(most_body.count()) {
    header_limit(HttpLimits::kHead.count());
    body_limit(UINT64_MAX);  // the limit depends on the head
  }

  Step read(std::string_view& input) override {
    if (is_header_done() && request.body_bytes > most_on_wire()) return fail(HttpFault::kBodyTooLarge);
    while (!is_done()) {
      if (input.empty()) return Step::kNeedsInput;
      const bool had_head = has_head_;
      ErrorCode error;
      input.remove_prefix(put(boost::asio::const_buffer(input.data(), input.size()), error));
      if (error == http::error::header_limit) return fail(HttpFault::kHeadTooLarge);
      if (error == http::error::body_limit) return fail(HttpFault::kBodyTooLarge);
      // Beast would wait for ever for the end of a chunk's header.
      if (error == http::error::need_more && Bytes(input.size()) < HttpLimits::kHead) return Step::kNeedsInput;
      if (error) return fail(HttpFault::kMalformed);
      if (has_head_ != had_head) return end_head();
    }
    return Step::kWhole;
  }

 private:
  Step fail(HttpFault cause) {
    fault = cause;
    return Step::kFault;
  }

  Step end_head() {
    // With any other coding, there is no telling where the next request starts.
    if (!chunked() && !request.header("Transfer-Encoding").empty()) return fail(HttpFault::kMalformed);
    request.headers.shrink_to_fit();
    framing.keep_alive = framing.http_1_1 && keep_alive();
    if (!chunked()) request.body_bytes = content_length().value_or(0);
    return Step::kHead;
  }

  uint64_t most_on_wire() const {
    return request.body_filter ? std::max(most_body_, HttpLimits::kFilteredBody.count()) : most_body_;
  }

  size_t add_to_body(std::string_view bytes, ErrorCode& error) {
    const auto keep = [&](std::string_view kept) {
      if (request.body.size() + kept.size() > most_body_) error = http::error::body_limit;
      if (!error) request.body += kept;
    };
    on_wire_ += bytes.size();
    if (on_wire_ > most_on_wire()) error = http::error::body_limit;
    request.body_filter ? request.body_filter(bytes, keep) : keep(bytes);
    return bytes.size();
  }

  void on_request_impl(http::verb, Text method, Text target, int version, ErrorCode&) override {
    request.method = method;
    request.path = path_of(target);
    framing.http_1_1 = version >= 11;
  }
  void on_field_impl(http::field, Text name, Text value, ErrorCode&) override {
    request.headers.append(name).append("\n").append(value).append("\n");
  }
  void on_header_impl(ErrorCode&) override { has_head_ = true; }
  size_t on_body_impl(Text bytes, ErrorCode& error) override { return add_to_body(bytes, error); }
  size_t on_chunk_body_impl(uint64_t, Text bytes, ErrorCode& error) override { return add_to_body(bytes, error); }

  void on_response_impl(int, Text, int, ErrorCode&) override {}
  void on_trailer_field_impl(http::field, Text, Text, ErrorCode&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, ErrorCode&) override {}
  void on_chunk_header_impl(uint64_t, Text, ErrorCode&) override {}
  void on_finish_impl(ErrorCode&) override {}

  const uint64_t most_body_;
  uint64_t on_wire_ = 0;
  bool has_head_ = false;
};

}  // namespace

std::unique_ptr<RequestParser> RequestParser::create(Bytes most_body) {
  return std::make_unique<BeastParser>(most_body);
}

std::string_view HttpRequest::header(std::string_view name) const {
  std::string_view rest = headers;
  const auto next_line = [&] {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    return line;
  };
  while (!rest.empty()) {
    const std::string_view key = next_line(), value = next_line();
    if (boost::beast::iequals(key, name)) return value;
  }
  return {};
}

bool HttpRequest::disconnected() const { return peer_hung_up(socket); }

void HttpRequest::free_body() {
  std::string().swap(body);
  body_room.reset();
}

}  // namespace plimsoll::server
