#pragma once

#include <span>

#include "server/http/pace.h"
#include "server/http/request_parser.h"

namespace plimsoll::server {

// One client's requests and responses, in turn. It never waits: it says what it needs in order to go on. Between
// requests it holds no buffer.
class Connection {
 public:
  enum class Need : uint8_t { kInput, kOutput, kTurn, kBodyRoom, kResponder, kClosing };
  static constexpr size_t kReadBytes = 16 << 10;

  // It does not own the socket.
  Connection(int socket, HttpHandler& handler, const HttpLimits& limits)
      : socket_(socket), handler_(handler), limits_(limits) {}

  // Reads at most once, and answers at most once, so that no client keeps the loop to itself.
  Need advance(std::span<char, kReadBytes> scratch);
  // For kBodyRoom. False if there is none yet.
  bool take_body_room(Budget& bodies);
  // For kResponder, on its thread. `send` takes all of the bytes or fails.
  void respond(ByteSink send);
  // For a response that cannot be finished.
  void cut_short() { phase_ = Phase::kCutShort; }
  // Frees all that it holds, and tells the client why if that takes no waiting.
  void give_up(HttpFault fault);

  int socket() const { return socket_; }
  const Pace& pace() const { return pace_; }
  // Grows when a request begins, and when it has been answered.
  uint64_t progress() const { return progress_; }
  bool holds_body_room() const { return parser_ && parser_->request.body_room; }
  bool is_sending() const { return !output_.empty(); }
  bool is_cut_short() const { return phase_ == Phase::kCutShort; }
  // What it holds outside any body room.
  size_t buffer_bytes() const;

 private:
  enum class Phase : uint8_t {
    kReading,
    kWhole,      // the request waits for a responder
    kLast,       // the output is the last
    kLingering,  // closing with input unread would reset the connection, and the client could lose its refusal
    kCutShort,   // in the middle of a response
    kBroken,
  };

  // The bytes that came, which are none if it would have to wait or the connection has broken.
  std::string_view receive(std::span<char> scratch);
  void send_output();
  Need wait_for(Need need);
  Need read_request(std::span<char> scratch);
  Need linger(std::span<char> scratch);
  RequestParser::Step parse();
  void answer_at_once(const HttpResponse& response, bool may_go_on);
  void end_request(bool goes_on);

  const int socket_;
  HttpHandler& handler_;
  const HttpLimits& limits_;
  Phase phase_ = Phase::kReading;
  Pace pace_;
  uint64_t progress_ = 0;
  std::unique_ptr<RequestParser> parser_;
  std::string input_, output_;  // not yet parsed, and not yet sent
  bool input_is_new_ = false;
};

}  // namespace plimsoll::server
