#include "server/server.h"

#include <unistd.h>

#include "base/errors.h"
#include "server/service.h"

namespace plimsoll::server {

struct Server::Parts {
  Parts(const Settings& settings, ServerPlan plan, Host host, const std::atomic<bool>& stop)
      : drain(stop, as_duration(settings.drain_seconds), log),
        service(settings, std::move(plan), std::move(host), drain, log,
                [this] { return http->drop_slowest_reader(); }) {}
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

Result<Server> Server::start(const Settings& settings, ServerPlan plan, Host host, const std::atomic<bool>& stop) {
  auto parts = std::make_unique<Parts>(settings, std::move(plan), std::move(host), stop);
  TRY_ASSIGN(parts->http, HttpServer::bind(settings.host, settings.port, parts->service.plan().limits.http()));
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

const ServerPlan& Server::plan() const { return parts_->service.plan(); }

void Server::log(std::string_view line) const { parts_->log.write(line); }

Status Server::run() { return parts_->service.run(); }

}  // namespace plimsoll::server
