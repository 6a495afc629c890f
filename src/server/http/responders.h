#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

#include "base/thread.h"
#include "server/http/connection.h"

namespace plimsoll::server {

// The threads that prepare requests and write their responses. A response is written as it is made and never held
// whole, which takes a stack of its own.
class Responders {
 public:
  static constexpr Bytes kStack = KiB(128);

  // `on_done` is called on a responder's thread when collect() has something to give. It must not throw.
  Responders(const HttpLimits& limits, std::function<void()> on_done) : limits_(limits), on_done_(std::move(on_done)) {}
  Responders(const Responders&) = delete;
  Responders& operator=(const Responders&) = delete;
  ~Responders() { stop(); }

  Status start();
  // Drops the clients that are still being answered, and waits for the threads.
  void stop();
  // The connection is the responder's until collect() gives it back. False if all are busy.
  bool lend(Connection& connection);
  // One whose response has ended, or null.
  Connection* collect();
  bool drop_slowest_reader();

 private:
  struct Responder {
    Connection* connection = nullptr;
    bool done = false;
    Pace pace;
    bool dropped = false;
    std::condition_variable wanted;
    Thread thread;
  };

  void serve(Responder& responder);
  bool send_all(Responder& responder, int socket, std::string_view bytes);
  static void drop(Responder& responder);

  const HttpLimits& limits_;
  const std::function<void()> on_done_;
  std::mutex mutex_;
  bool closing_ = false;
  std::list<Responder> responders_;
};

}  // namespace plimsoll::server
