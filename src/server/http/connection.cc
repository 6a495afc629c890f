#include "server/http/connection.h"

#include <fmt/format.h>
#include <strings.h>
#include <sys/socket.h>

#include <boost/beast/http/status.hpp>

#include <cerrno>

namespace plimsoll::server {
namespace {

using Clock = Pace::Clock;
using Step = RequestParser::Step;

constexpr size_t kParserBytes = 512, kFilterBytes = 2048;

bool must_wait() { return errno == EAGAIN || errno == EINTR; }

void remove_front(std::string& text, size_t count) {
  if (count > 0) std::string(text, count).swap(text);
}

// `length` is the header that says where the body ends, if there is one.
std::string head_of(const HttpResponse& response, std::string_view length, bool keep_alive) {
  const std::string_view reason = obsolete_reason(static_cast<boost::beast::http::status>(response.status));
  std::string head = fmt::format("HTTP/1.1 {} {}\r\n{}", response.status, reason, length);
  if (response.write_body) head += fmt::format("Content-Type: {}\r\n", response.content_type);
  for (const auto& [name, value] : response.headers) head += fmt::format("{}: {}\r\n", name, value);
  return head + (keep_alive ? "\r\n" : "Connection: close\r\n\r\n");
}

bool expects_continue(const RequestParser& parser) {
  return parser.framing.http_1_1 &&
         strcasecmp(std::string(parser.request.header("Expect")).c_str(), "100-continue") == 0;
}

}  // namespace

Connection::Need Connection::advance(std::span<char, kReadBytes> scratch) {
  if (phase_ != Phase::kBroken) send_output();
  if (phase_ == Phase::kBroken || is_cut_short()) return Need::kClosing;
  if (is_sending()) return wait_for(Need::kOutput);
  if (phase_ == Phase::kWhole) return Need::kResponder;
  return phase_ == Phase::kReading ? read_request(scratch) : linger(scratch);
}

Connection::Need Connection::wait_for(Need need) {
  if (phase_ == Phase::kBroken) return Need::kClosing;
  pace_.begin_wait(Clock::now());
  return need;
}

std::string_view Connection::receive(std::span<char> scratch) {
  const ssize_t count = recv(socket_, scratch.data(), scratch.size(), MSG_DONTWAIT);
  if (count > 0) return {scratch.data(), static_cast<size_t>(count)};
  if (count == 0 || !must_wait()) phase_ = Phase::kBroken;
  return {};
}

void Connection::send_output() {
  if (!is_sending()) return;
  const ssize_t count = send(socket_, output_.data(), output_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count < 0 && !must_wait()) phase_ = Phase::kBroken;
  if (count <= 0) return;
  pace_.moved(count, Clock::now());
  remove_front(output_, count);
}

Connection::Need Connection::read_request(std::span<char> scratch) {
  if (!input_is_new_) {
    if (parser_ && !holds_body_room() && Bytes(parser_->request.body.size()) > HttpLimits::kSmallBody) {
      return Need::kBodyRoom;
    }
    const std::string_view bytes = receive(scratch);
    if (bytes.empty()) return wait_for(Need::kInput);
    pace_.moved(bytes.size(), Clock::now());
    input_ += bytes;
  }
  if (!parser_) {
    parser_ = RequestParser::create(limits_.body);
    parser_->request.socket = socket_;
    pace_ = {};
    ++progress_;
  }
  input_is_new_ = false;
  Step step = parse();
  if (step == Step::kHead) {
    if (const std::optional<HttpResponse> response = handler_.answer_head(parser_->request)) {
      answer_at_once(*response, parser_->request.body_bytes == 0U);
      return Need::kTurn;
    }
    step = parse();
    if (step == Step::kNeedsInput && expects_continue(*parser_)) output_ = "HTTP/1.1 100 Continue\r\n\r\n";
  }
  if (step == Step::kFault) answer_at_once(handler_.answer_fault(parser_->request, parser_->fault), false);
  if (step != Step::kWhole) return Need::kTurn;
  phase_ = Phase::kWhole;
  return Need::kResponder;
}

Step Connection::parse() {
  std::string_view rest = input_;
  const Step step = parser_->read(rest);
  remove_front(input_, input_.size() - rest.size());
  return step;
}

// What is thrown away is no sign of life, so the limit on silence ends this too.
Connection::Need Connection::linger(std::span<char> scratch) {
  if (std::exchange(phase_, Phase::kLingering) == Phase::kLast) shutdown(socket_, SHUT_WR);
  return wait_for(receive(scratch).empty() ? Need::kInput : Need::kTurn);
}

bool Connection::take_body_room(Budget& bodies) {
  HttpRequest& request = parser_->request;
  const uint64_t most = std::min(limits_.body.count(), request.body_bytes.value_or(UINT64_MAX));
  request.body_room = bodies.try_take(most);
  if (!request.body_room) return false;
  // Unlike one that has grown, a new string reserves no more than it is asked to.
  std::string body;
  body.reserve(most);
  body.append(request.body).swap(request.body);
  return true;
}

void Connection::answer_at_once(const HttpResponse& response, bool may_go_on) {
  std::string body;
  if (response.write_body) {
    response.write_body([&](std::string_view bytes) {
      body += bytes;
      return true;
    });
  }
  const bool goes_on = may_go_on && parser_->framing.keep_alive;
  output_ +=
      head_of(response, response.status == 204 ? "" : fmt::format("Content-Length: {}\r\n", body.size()), goes_on);
  if (parser_->request.method != "HEAD") output_ += body;
  end_request(goes_on);
}

void Connection::respond(ByteSink send) {
  const RequestParser::Framing framing = parser_->framing;
  const bool chunked = framing.http_1_1;  // proxies often speak HTTP/1.0, which has no chunks
  bool sent = false;
  {
    const HttpResponse response = handler_.answer(parser_->request);
    parser_->request.free_body();
    sent = send(head_of(response, chunked ? "Transfer-Encoding: chunked\r\n" : "", framing.keep_alive));
    const auto send_piece = [&](std::string_view bytes) {
      if (sent && !bytes.empty())
        sent = chunked ? send(fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes)) : send(bytes);
      return sent;
    };
    if (sent && response.write_body) response.write_body(send_piece);
  }
  // The response is gone by now, so a client that has seen its end finds its place free.
  sent && (!chunked || send("0\r\n\r\n")) ? end_request(framing.keep_alive) : cut_short();
}

void Connection::end_request(bool goes_on) {
  parser_.reset();
  if (!goes_on) std::string().swap(input_);
  input_is_new_ = !input_.empty();
  phase_ = goes_on ? Phase::kReading : Phase::kLast;
  pace_ = {};
  ++progress_;
}

void Connection::give_up(HttpFault fault) {
  const bool can_tell = parser_ && !is_sending();
  if (can_tell) {
    answer_at_once(handler_.answer_fault(parser_->request, fault), false);
    send_output();
  }
  if (!can_tell || is_sending()) phase_ = Phase::kBroken;
}

size_t Connection::buffer_bytes() const {
  const auto held = [](const std::string& text) { return text.empty() ? 0 : text.capacity(); };
  if (!parser_) return held(input_) + held(output_);
  const HttpRequest& request = parser_->request;
  return held(input_) + held(output_) + kParserBytes + held(request.method) + held(request.path) +
         held(request.headers) + (request.body_room ? 0 : held(request.body)) +
         (request.body_filter ? kFilterBytes : 0);
}

}  // namespace plimsoll::server
