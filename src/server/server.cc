#include "server/server.h"

#include <unistd.h>

#include "base/errors.h"
#include "server/service.h"
#include "server/wording.h"

namespace plimsoll::server {

struct Server::Parts {
  Parts(const Settings& settings, const Plan& plan, const std::atomic<bool>& stop)
      : drain(stop, as_duration(settings.drain_seconds), log),
        service(settings, plan, drain, log, [this] { return http->drop_slowest_reader(); }) {}
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;
  ~Parts() {
    if (!drain.begun()) drain.end_now();
    if (http) http->finish(drain.deadline() + Drain::kTimeToSend);
    log.close();
  }

  const Log log;
  Drain drain;
  Service service;
  std::unique_ptr<HttpServer> http;
};

Result<Server> Server::start(const Settings& settings, const Plan& plan, const std::atomic<bool>& stop) {
  auto parts = std::make_unique<Parts>(settings, plan, stop);
  TRY_ASSIGN(parts->http, HttpServer::bind(settings.host, settings.port, parts->service.limits().http()));
  TRY(parts->log.start(STDERR_FILENO));
  TRY(parts->drain.start());
  TRY(parts->service.start());
  TRY(parts->http->serve(parts->service));
  return Server(std::move(parts));
}

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Server::Server(Server&&) noexcept = default;
Server& Server::operator=(Server&&) noexcept = default;
Server::~Server() = default;

uint16_t Server::port() const { return parts_->http->port(); }

void Server::log(std::string_view line) const { parts_->log.write(line); }

Status Server::run(const Model& model, Engine& engine, Host host) {
  engine.on_warning(
      [log = parts_->log](std::string_view message) { log.write("plimsoll: warning: " + in_flags(message)); });
  return parts_->service.run(model, engine, std::move(host));
}

}  // namespace plimsoll::server
