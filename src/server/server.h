// HTTP for models within one limit: the APIs of OpenAI, Anthropic and Ollama, status, and a page.
#pragma once

#include <atomic>
#include <memory>

#include "server/host.h"
#include "server/settings.h"

namespace plimsoll::server {

class Server {
 public:
  struct Parts;

  // No model is loaded until run() is called. `stop` may be set by a signal.
  static Result<Server> start(const Settings& settings, ServerPlan plan, Host host, const std::atomic<bool>& stop);

  explicit Server(std::unique_ptr<Parts> parts);
  Server(Server&&) noexcept;
  Server& operator=(Server&&) noexcept;
  // Waits for the responses that are still being sent, until the drain is over.
  ~Server();

  uint16_t port() const;
  const ServerPlan& plan() const;

  // Writes a line to standard error, and never waits for it.
  void log(std::string_view line) const;

  // Serves until `stop` is set and the requests that were accepted have ended. If this server has not been destroyed 5
  // s after the drain, it ends the process.
  Status run();

 private:
  std::unique_ptr<Parts> parts_;
};

}  // namespace plimsoll::server
