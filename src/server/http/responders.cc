#include "server/http/responders.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

#include "base/errors.h"

namespace plimsoll::server {

using Clock = Pace::Clock;

void Responders::stop() {
  std::unique_lock lock(mutex_);
  closing_ = true;
  for (Responder& responder : responders_) {
    if (responder.connection != nullptr) drop(responder);
    responder.wanted.notify_one();
  }
  lock.unlock();
  for (Responder& responder : responders_) responder.thread.join();
}

Status Responders::start() {
  const std::lock_guard lock(mutex_);
  while (responders_.size() < limits_.responders) {
    Responder& responder = responders_.emplace_back();
    TRY_ASSIGN(responder.thread,
               Thread::start({.purpose = "to answer requests", .stack = kStack, .remedy = "lower --parallel"},
                             [this, &responder] { serve(responder); }));
  }
  return {};
}

bool Responders::lend(Connection& connection) {
  const std::lock_guard lock(mutex_);
  const auto idle = std::ranges::find(responders_, nullptr, &Responder::connection);
  if (idle == responders_.end()) return false;
  idle->connection = &connection;
  idle->pace = {};
  idle->dropped = false;
  idle->wanted.notify_one();
  return true;
}

Connection* Responders::collect() {
  const std::lock_guard lock(mutex_);
  const auto done = std::ranges::find(responders_, true, &Responder::done);
  if (done == responders_.end()) return nullptr;
  done->done = false;
  return std::exchange(done->connection, nullptr);
}

void Responders::serve(Responder& responder) {
  std::unique_lock lock(mutex_);
  while (true) {
    responder.wanted.wait(lock, [&] { return closing_ || (responder.connection != nullptr && !responder.done); });
    if (closing_) return;
    Connection& connection = *responder.connection;
    lock.unlock();
    try {
      connection.respond([&](std::string_view bytes) { return send_all(responder, connection.socket(), bytes); });
    } catch (const std::exception&) {
      connection.cut_short();
    }
    lock.lock();
    responder.done = true;
    responder.pace = {};
    on_done_();
  }
}

bool Responders::send_all(Responder& responder, int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = send(socket, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    const bool must_wait = count < 0 && (errno == EAGAIN || errno == EINTR);
    std::unique_lock lock(mutex_);
    if (responder.dropped) return false;
    if (!must_wait) {
      responder.pace.moved(std::max<ssize_t>(count, 0), Clock::now());
      if (count < 0) return false;
      bytes.remove_prefix(count);
      continue;
    }
    responder.pace.begin_wait(Clock::now());
    if (responder.pace.silence(Clock::now()) >= limits_.silence) drop(responder);
    lock.unlock();
    // The kernel reports room only once much of its buffer is free, and knows nothing of a drop, so this looks by
    // itself.
    pollfd room{.fd = socket, .events = POLLOUT};
    poll(&room, 1, 100);
  }
  return true;
}

bool Responders::drop_slowest_reader() {
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  const auto lag = [&](const Responder& one) { return one.dropped ? Clock::duration() : one.pace.lag(now); };
  const auto slowest = std::ranges::max_element(responders_, {}, lag);
  if (slowest == responders_.end() || lag(*slowest) <= limits_.tolerated_lag) return false;
  drop(*slowest);
  return true;
}

// Its thread then finds the client disconnected. The sending side stays open, to be reset: were it shut, a response
// without chunks would look whole.
void Responders::drop(Responder& responder) {
  responder.dropped = true;
  shutdown(responder.connection->socket(), SHUT_RD);
}

}  // namespace plimsoll::server
