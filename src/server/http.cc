#include "server/http.h"

#define CPPHTTPLIB_LISTEN_BACKLOG 1024
#include <httplib.h>
#include <poll.h>

#include "base/errors.h"
#include "base/system.h"
#include "server/thread.h"

namespace plimsoll::server {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// How long a client may keep its thread waiting, in all. Adding up the waits also catches one that trickles.
constexpr Clock::duration kPatienceForHead = 10s, kPatienceForBody = 30s, kPatienceForReading = 60s;
constexpr Clock::duration kLinger = 2s;

// The parser makes a string of each item of a list or a query, so those count as more than their bytes.
constexpr size_t kHeadAllowance = 32 << 10, kCostOfListItem = 128;

class Connection final : public httplib::Stream {
 public:
  explicit Connection(int socket) : socket_(socket) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // Closing with input unread would reset the connection, and the client could lose the refusal that it was sent.
  ~Connection() override {
    shutdown(socket_, SHUT_WR);
    const auto end = Clock::now() + kLinger;
    patience_ = kLinger;
    while (Clock::now() < end && fill() > 0) continue;
    close(socket_);
  }

  void expect_body() {
    phase_ = Phase::kBody;
    patience_ = kPatienceForBody;
  }
  void stop_reading() {
    phase_ = Phase::kResponse;
    patience_ = kPatienceForReading;
  }

  ssize_t read(char* data, size_t size) override {
    if (phase_ == Phase::kResponse || head_cost_ > kHeadAllowance) return -1;
    if (unread_.empty()) {
      if (const ssize_t count = fill(); count <= 0) return count;
    }
    const std::string_view taken(data, unread_.copy(data, size));
    unread_.remove_prefix(taken.size());
    if (phase_ == Phase::kHead) {
      for (const char c : taken) head_cost_ += c == ',' || c == '&' || c == '\n' ? kCostOfListItem : 1;
    }
    return static_cast<ssize_t>(taken.size());
  }

  ssize_t write(const char* data, size_t size) override {
    return wait_writable() ? send(socket_, data, size, MSG_NOSIGNAL | MSG_DONTWAIT) : -1;
  }

  bool is_readable() const override { return !unread_.empty(); }
  bool wait_readable() const override { return wait_for(POLLIN); }
  bool wait_writable() const override { return wait_for(POLLOUT); }
  bool is_peer_alive() const override { return !peer_hung_up(socket_); }
  void get_remote_ip_and_port(std::string&, int&) const override {}
  void get_local_ip_and_port(std::string&, int&) const override {}
  int socket() const override { return socket_; }
  time_t duration() const override { return 0; }

 private:
  enum class Phase : uint8_t { kHead, kBody, kResponse };

  bool wait_for(short event) const {
    pollfd state{.fd = socket_, .events = event};
    while (patience_ > 0s) {
      const auto start = Clock::now();
      const int ready = poll(&state, 1, std::chrono::ceil<std::chrono::milliseconds>(patience_).count());
      patience_ -= Clock::now() - start;
      if (ready > 0) return true;
    }
    return false;
  }

  ssize_t fill() {
    const ssize_t count = wait_readable() ? recv(socket_, buffer_.data(), buffer_.size(), 0) : -1;
    unread_ = {buffer_.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))};
    return count;
  }

  int socket_;
  Phase phase_ = Phase::kHead;
  mutable Clock::duration patience_ = kPatienceForHead;
  size_t head_cost_ = 0;
  std::array<char, 16384> buffer_;
  std::string_view unread_;
};

struct Exchange final : HttpRequest {
  explicit Exchange(int socket) : connection(socket) {}

  // Routing is the handler's: httplib's regular expressions would need a deep stack. Nor are forms and ranges wanted.
  void adopt(httplib::Request& parsed) {
    request = &parsed;
    real_path = std::exchange(parsed.path, "/");
    parsed.headers.erase("Content-Type");
    parsed.ranges.clear();
    connection.expect_body();
  }

  std::string_view method() const override { return request->method; }
  std::string_view path() const override { return real_path; }
  std::string_view header(const char* name) const override {
    const auto found = request->headers.find(name);
    return found == request->headers.end() ? std::string_view() : found->second;
  }
  bool read_body(ByteSink sink) const override {
    return (*reader)([&](const char* data, size_t size) { return sink({data, size}); });
  }
  bool disconnected() const override { return !connection.is_peer_alive(); }

  Connection connection;
  const httplib::Request* request = nullptr;
  const httplib::ContentReader* reader = nullptr;
  std::string real_path;
};

thread_local Exchange* current_exchange = nullptr;

class Listener final : public HttpServer, private httplib::Server {
 public:
  ~Listener() override {
    stopping_ = true;
    shutdown(svr_sock_, SHUT_RDWR);
    threads_.clear();
    close(svr_sock_);
  }

  Status open(const std::string& host, uint16_t port) {
    set_tcp_nodelay(true);
    // The default, SO_REUSEPORT, would let a second server share the port unnoticed.
    set_socket_options([](int socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
    const int bound = port == 0 ? bind_to_any_port(host) : bind_to_port(host, port) ? port : -1;
    if (bound < 0) {
      return failed("cannot listen on {} port {}: it is in use or not this machine's; choose another --port or --host",
                    host, port);
    }
    port_ = static_cast<uint16_t>(bound);
    return {};
  }

  uint16_t port() const override { return port_; }

  Status serve(uint32_t connections, HttpServer::Handler handler) override {
    handler_ = std::move(handler);
    set_payload_max_length(SIZE_MAX);  // the handler has its own limit, and its own words for it
    Post("/", [this](const httplib::Request&, httplib::Response& response, const httplib::ContentReader& reader) {
      current_exchange->reader = &reader;
      respond(response);
    });
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (request.method == "POST") return HandlerResponse::Unhandled;
      respond(response);
      return HandlerResponse::Handled;
    });
    for (uint32_t i = 0; i < connections; ++i) {
      TRY_ASSIGN(std::unique_ptr<Thread> thread, Thread::start(kStack, [this] { accept_until_stopped(); }));
      threads_.push_back(std::move(thread));
    }
    return {};
  }

 private:
  void accept_until_stopped() {
    while (!stopping_) {
      if (const int socket = accept_connection(svr_sock_); socket >= 0) {
        serve_connection(socket);
      } else if (!stopping_) {
        std::this_thread::sleep_for(50ms);  // out of file descriptors, most likely
      }
    }
  }

  void serve_connection(int socket) try {
    Exchange exchange(socket);
    current_exchange = &exchange;
    bool closed = false;
    process_request(exchange.connection, "", 0, "", 0, true, closed,
                    [&](httplib::Request& parsed) { exchange.adopt(parsed); });
  } catch (const std::bad_alloc&) {
    std::fputs("plimsoll: warning: a connection was dropped for lack of memory\n", stderr);
  }

  void respond(httplib::Response& out) const {
    HttpResponse response = handler_(*current_exchange);
    current_exchange->connection.stop_reading();
    out.status = response.status;
    for (const auto& [name, value] : response.headers) out.set_header(name, value);
    if (!response.write_body) return;
    auto provide = [write_body = std::move(response.write_body)](size_t, httplib::DataSink& sink) {
      write_body([&](std::string_view bytes) { return bytes.empty() || sink.write(bytes.data(), bytes.size()); });
      sink.done();
      return true;
    };
    // HTTP/1.0, which proxies often speak, has no chunks.
    if (current_exchange->request->version == "HTTP/1.0") {
      out.set_content_provider(response.content_type, std::move(provide));
    } else {
      out.set_chunked_content_provider(response.content_type, std::move(provide));
    }
  }

  HttpServer::Handler handler_;
  uint16_t port_ = 0;
  std::atomic<bool> stopping_{false};
  std::vector<std::unique_ptr<Thread>> threads_;
};

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::bind(const std::string& host, uint16_t port) {
  auto listener = std::make_unique<Listener>();
  TRY(listener->open(host, port));
  return std::unique_ptr<HttpServer>(std::move(listener));
}

}  // namespace plimsoll::server
