// Accepts connections, gives each its turns, and decides who loses what when something runs short.
#include <sys/resource.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>

#include <atomic>
#include <cerrno>

#include "base/errors.h"
#include "base/system.h"
#include "server/http/responders.h"

namespace plimsoll::server {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using Clock = Pace::Clock;
using ErrorCode = boost::system::error_code;
using Need = Connection::Need;
using Tcp = asio::ip::tcp;

constexpr Bytes kLoopStack = KiB(256);
constexpr Bytes kHeapPerConnection = KiB(1);
constexpr Bytes kHeapPerResponder = KiB(128);  // a head, a small body, and a piece of the response
constexpr Bytes kHeapForOneTurn = KiB(512);  // a quick answer as it is made, and buffers over their limit until it ends
// Left to itself, the kernel would hold megabytes for each client that does not read.
constexpr int kSendBufferBytes = 128 << 10;
constexpr int kAcceptsInOneTurn = 64;
constexpr Clock::duration kSweep = 250ms, kSweepWhileSomeWait = 10ms;

// How many of `wanted` connections leave as many descriptors again for the model's files and the cache.
uint32_t allow_connections(uint32_t wanted) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const rlimit raised{std::clamp<rlim_t>(rlim_t{2} * wanted, files.rlim_cur, files.rlim_max), files.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
  return static_cast<uint32_t>(std::min<rlim_t>(wanted, files.rlim_cur / 2));
}

struct Client;
using Clients = std::list<std::shared_ptr<Client>>;

struct Client : Connection {
  Client(asio::io_context& io, int accepted, HttpHandler& handler, const HttpLimits& limits)
      : Connection(accepted, handler, limits), descriptor(io, accepted) {}
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  // A reset frees what the kernel holds for it, and does not look like the end of a response.
  ~Client() {
    const ::linger reset{.l_onoff = 1};
    if (is_cut_short()) setsockopt(socket(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  }

  asio::posix::stream_descriptor descriptor;
  Need need = Need::kTurn;
  Clock::time_point needs_since;
  bool lent = false;    // to a responder, and then the connection is not the loop's to touch
  uint64_t turn = 0;    // tells a wake-up that is out of date
  uint64_t placed = 0;  // progress() when it last went to the back of the line
  size_t counted_bytes = 0;
  Clients::iterator position;
};

class EventLoop final : public HttpServer {
 public:
  explicit EventLoop(const HttpLimits& limits) : limits_(limits), bodies_(limits.bodies.count()) {}
  ~EventLoop() override { finish(Clock::now()); }

  Status listen(const std::string& host, uint16_t port) {
    limits_.connections = allow_connections(limits_.connections);
    ErrorCode error;
    for (const auto& found : Tcp::resolver(io_).resolve(host, std::to_string(port), Tcp::resolver::passive, error)) {
      if (!(error = listen_at(found.endpoint()))) return {};
    }
    return failed("cannot listen on {} port {} ({}); choose another --port or --host", host, port, error.message());
  }

  uint16_t port() const override { return port_; }

  Status serve(HttpHandler& handler) override {
    handler_ = &handler;
    TRY(responders_.start());
    TRY_ASSIGN(thread_, Thread::start({"to accept requests", kLoopStack}, [this] { run(); }));
    return {};
  }

  void finish(Clock::time_point end) override {
    end_ = end;
    finishing_ = true;
    wake();
    thread_.join();
    responders_.stop();
  }

  bool drop_slowest_reader() override { return responders_.drop_slowest_reader(); }

 private:
  // Accepted sockets inherit these options.
  ErrorCode listen_at(const Tcp::endpoint& endpoint) try {
    acceptor_ = Tcp::acceptor(io_, endpoint.protocol());
    acceptor_.set_option(Tcp::acceptor::reuse_address(true));
    acceptor_.set_option(Tcp::no_delay(true));
    acceptor_.set_option(Tcp::socket::send_buffer_size(kSendBufferBytes));
    if (endpoint.address().is_v6()) acceptor_.set_option(asio::ip::v6_only(false));
    acceptor_.non_blocking(true);
    acceptor_.bind(endpoint);
    acceptor_.listen(static_cast<int>(std::max<uint32_t>(limits_.connections, SOMAXCONN)));
    port_ = acceptor_.local_endpoint().port();
    return {};
  } catch (const boost::system::system_error& error) {
    return error.code();
  }

  void wake() noexcept try {
    asio::post(io_, [] {});
  } catch (const std::bad_alloc&) {
    return;  // the next sweep does the same
  }

  void run() {
    const auto keeps_waiting = asio::make_work_guard(io_);
    while (!finishing_ || (Clock::now() < end_.load() && is_answering())) {
      try {
        if (finishing_ && acceptor_.is_open()) acceptor_.close();
        if (Clock::now() >= last_sweep_ + time_between_sweeps()) sweep();
        io_.run_one_for(time_between_sweeps());
        while (Connection* answered = responders_.collect()) take_back(static_cast<Client&>(*answered));
        serve_queues();
        make_buffer_room();
      } catch (const std::exception&) {
        std::this_thread::sleep_for(kSweepWhileSomeWait);  // out of memory, which others will give back
      }
    }
    ErrorCode ignored;
    std::ignore = acceptor_.close(ignored);
  }

  bool is_answering() const {
    return std::ranges::any_of(
        clients_, [](const auto& client) { return client->need == Need::kResponder || client->is_sending(); });
  }

  Clock::duration time_between_sweeps() const {
    return for_room_.empty() && for_responder_.empty() && !finishing_ ? kSweep : kSweepWhileSomeWait;
  }

  // Accepting

  void await_connections() {
    acceptor_.async_wait(Tcp::acceptor::wait_read, [this](const ErrorCode& error) {
      accepting_ = false;
      if (!error && accept_some()) await_connections();
    });
    accepting_ = true;
  }

  // False if the system has no room for another, and trying again must wait for a sweep.
  bool accept_some() {
    for (int i = 0; i < kAcceptsInOneTurn; ++i) {
      const int socket = accept_connection(acceptor_.native_handle());
      if (socket >= 0) {
        add(socket);
      } else if (errno == EAGAIN) {
        break;
      } else if (errno != ECONNABORTED && errno != EINTR) {
        return errno == EMFILE && close_oldest();
      }
    }
    return true;
  }

  void add(int socket) {
    Clients added;
    try {
      added.emplace_back() = std::make_shared<Client>(io_, socket, *handler_, limits_);
    } catch (const std::exception&) {
      ::close(socket);
      return;
    }
    Client& client = *added.front();
    client.position = added.begin();
    clients_.splice(clients_.end(), added);
    drive(client);
    if (clients_.size() > limits_.connections) close_oldest();
  }

  // Turns

  void drive(Client& client) try {
    ++client.turn;
    client.need = client.advance(scratch_);
    if (client.need == Need::kClosing) return close(client);
    count_buffers(client, client.buffer_bytes());
    if (std::exchange(client.placed, client.progress()) != client.progress()) {
      clients_.splice(clients_.end(), clients_, client.position);
    }
    await(client);
  } catch (const std::exception&) {
    close(client);
  }

  void await(Client& client) {
    client.needs_since = Clock::now();
    if (client.need == Need::kBodyRoom) return for_room_.push_back(&client);
    if (client.need == Need::kResponder) return for_responder_.push_back(&client);
    auto go_on = [this, weak = std::weak_ptr(*client.position), turn = client.turn](const ErrorCode& = {}) {
      if (const std::shared_ptr<Client> still = weak.lock(); still && still->turn == turn) drive(*still);
    };
    using enum asio::posix::descriptor_base::wait_type;
    if (client.need == Need::kTurn) return asio::post(io_, std::move(go_on));
    client.descriptor.async_wait(client.need == Need::kInput ? wait_read : wait_write, std::move(go_on));
  }

  // First come, first served.
  void serve_queues() {
    while (!for_room_.empty() && for_room_.front()->take_body_room(bodies_)) {
      Client& client = *for_room_.front();
      for_room_.pop_front();
      drive(client);
    }
    while (!for_responder_.empty() && responders_.lend(*for_responder_.front())) {
      for_responder_.front()->lent = true;
      count_buffers(*for_responder_.front(), 0);
      for_responder_.pop_front();
    }
  }

  void take_back(Client& client) {
    client.lent = false;
    drive(client);
  }

  void count_buffers(Client& client, size_t bytes) {
    buffer_bytes_ += bytes - std::exchange(client.counted_bytes, bytes);
  }

  // Shortages

  void sweep() {
    const Clock::time_point now = last_sweep_ = Clock::now();
    for (auto next = clients_.begin(); next != clients_.end();) {
      Client& client = **next++;
      if (!client.lent && client.pace().silence(now) >= limits_.silence) evict(client, HttpFault::kTooSlow);
    }
    if (!for_room_.empty()) drop_slowest_sender(now);
    if (!for_responder_.empty()) responders_.drop_slowest_reader();
    if (!accepting_ && acceptor_.is_open()) await_connections();
  }

  // The longer the queue has stood, the less lag it tolerates, so that stalled senders do not each cost the whole of
  // it.
  void drop_slowest_sender(Clock::time_point now) {
    const Clock::duration tolerated = limits_.tolerated_lag, stood = now - for_room_.front()->needs_since;
    const auto lag = [&](const std::shared_ptr<Client>& client) {
      return !client->lent && client->holds_body_room() ? client->pace().lag(now) : Clock::duration();
    };
    const std::shared_ptr<Client>& slowest = *std::ranges::max_element(clients_, {}, lag);
    if (lag(slowest) > std::max(tolerated - stood, tolerated / 10)) evict(*slowest, HttpFault::kNoRoom);
  }

  void make_buffer_room() {
    while (Bytes(buffer_bytes_) > limits_.buffers) {
      evict(*oldest([](const Client& client) { return client.counted_bytes > 0; }), HttpFault::kNoRoom);
    }
  }

  bool close_oldest() {
    Client* client = oldest([](const Client&) { return true; });
    if (client != nullptr) close(*client);
    return client != nullptr;
  }

  // Those that keep the server waiting go before those that wait for it.
  Client* oldest(FunctionRef<bool(const Client&)> qualifies) const {
    Client* queued = nullptr;
    for (const std::shared_ptr<Client>& client : clients_) {
      if (client->lent || !qualifies(*client)) continue;
      if (client->need != Need::kBodyRoom && client->need != Need::kResponder) return client.get();
      queued = client.get();
    }
    return queued;
  }

  void evict(Client& client, HttpFault fault) try {
    leave_queues(client);
    client.descriptor.cancel();
    client.give_up(fault);
    drive(client);
  } catch (const std::exception&) {
    close(client);
  }

  void leave_queues(Client& client) {
    if (client.need == Need::kBodyRoom) for_room_.remove(&client);
    if (client.need == Need::kResponder) for_responder_.remove(&client);
  }

  void close(Client& client) {
    leave_queues(client);
    count_buffers(client, 0);
    clients_.erase(client.position);
  }

  HttpLimits limits_;
  HttpHandler* handler_ = nullptr;
  uint16_t port_ = 0;
  Budget bodies_;
  asio::io_context io_;
  Tcp::acceptor acceptor_{io_};
  bool accepting_ = false;
  Clients clients_;  // by when each was opened or last made progress
  std::list<Client*> for_room_, for_responder_;
  size_t buffer_bytes_ = 0;
  Clock::time_point last_sweep_;
  std::array<char, Connection::kReadBytes> scratch_;
  std::atomic<bool> finishing_ = false;
  std::atomic<Clock::time_point> end_;
  Responders responders_{limits_, [this] { wake(); }};  // they end before the clients that they were lent
  Thread thread_;
};

}  // namespace

Bytes HttpLimits::stacks() const { return kLoopStack + Responders::kStack * responders; }

Bytes HttpLimits::heap() const {
  return kHeapPerConnection * connections + kHeapPerResponder * responders + kHeapForOneTurn + buffers + bodies;
}

Result<std::unique_ptr<HttpServer>> HttpServer::bind(const std::string& host, uint16_t port, const HttpLimits& limits) {
  auto loop = std::make_unique<EventLoop>(limits);
  TRY(loop->listen(host, port));
  return std::unique_ptr<HttpServer>(std::move(loop));
}

}  // namespace plimsoll::server
