#include "server/server.h"

#include "base/errors.h"
#include "server/service.h"

namespace plimsoll::server {

struct Server::Parts {
  Parts(const Settings& settings, const Plan& plan, const std::atomic<bool>& stop) : service(settings, plan, stop) {}

  Service service;
  std::unique_ptr<HttpServer> http;  // its threads end before the service does
};

Result<Server> Server::start(const Settings& settings, const Plan& plan, const std::atomic<bool>& stop) {
  auto parts = std::make_unique<Parts>(settings, plan, stop);
  Service& service = parts->service;
  TRY_ASSIGN(parts->http, HttpServer::bind(settings.host, settings.port));
  TRY(service.start());
  TRY(parts->http->serve(service.limits().connections,
                         [&service](const HttpRequest& request) { return service.handle(request); }));
  return Server(std::move(parts));
}

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Server::Server(Server&&) noexcept = default;
Server& Server::operator=(Server&&) noexcept = default;
Server::~Server() = default;

uint16_t Server::port() const { return parts_->http->port(); }

void Server::run(const Model& model, Engine& engine, Host host) { parts_->service.run(model, engine, std::move(host)); }

}  // namespace plimsoll::server
