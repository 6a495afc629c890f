// HTTP for one engine: the OpenAI and Anthropic APIs, status, and a page.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "plimsoll/engine.h"
#include "server/settings.h"

namespace plimsoll::server {

// What the server needs from the program that runs it.
struct Host {
  std::string model_name;
  Sampling sampling;    // for what a request leaves out
  bool seeded = false;  // if not, a request without a seed of its own gets a random one
  std::function<Bytes()> heap_in_use;
};

class Server {
 public:
  struct Parts;

  // Answers 503 until run() is called. The plan must come from serving_options(). `stop` may be set by a signal.
  static Result<Server> start(const Settings& settings, const Plan& plan, const std::atomic<bool>& stop);

  explicit Server(std::unique_ptr<Parts> parts);
  Server(Server&&) noexcept;
  Server& operator=(Server&&) noexcept;
  // Waits for the responses that are still being sent, until the drain is over.
  ~Server();

  uint16_t port() const;

  // Writes a line to standard error, and never waits for it.
  void log(std::string_view line) const;

  // Drives the engine on this thread, until `stop` is set and the requests that were accepted have ended. If this
  // server has not been destroyed 5 s after the drain, it ends the process. After an error the engine must not be used
  // again.
  Status run(const Model& model, Engine& engine, Host host);

 private:
  std::unique_ptr<Parts> parts_;
};

}  // namespace plimsoll::server
