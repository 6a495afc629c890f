#pragma once

#include "server/api/api.h"
#include "server/dispatcher.h"
#include "server/server.h"
#include "server/workshop.h"

namespace plimsoll::server {

class Intake;

// Answers requests, on the connections' threads.
class Service {
 public:
  Service(Settings settings, const Plan& plan, const std::atomic<bool>& stop);

  Status start() { return workshop_.start(); }
  void run(const Model& model, Engine& engine, Host host);
  HttpResponse handle(const HttpRequest& request);

  const Limits& limits() const { return limits_; }

 private:
  using Answer = std::variant<HttpResponse, Failure>;
  struct Loaded {
    Model model;
    Plan plan;
    Host host;
  };

  Answer route(const HttpRequest& request);
  HttpResponse refuse(const HttpRequest& request, const Failure& failure);
  void note_refusal(const HttpRequest& request, const Failure& failure);
  HttpResponse health() const;
  HttpResponse models(std::string_view name) const;
  HttpResponse status(bool as_metrics) const;

  // In service_generate.cc.
  Answer generate(const HttpRequest& request, const Api& api);
  Answer count_tokens(const HttpRequest& request);
  std::optional<Failure> take_in(const HttpRequest& request, const Api& api, Intake& intake,
                                 FunctionRef<Status()> last_step);
  Answer deliver(const HttpRequest& request, uint64_t number, Budget::Lease place, Intake& intake);

  const Settings settings_;
  const Limits limits_;
  const std::atomic<bool>& stop_;
  const std::string id_prefix_;  // keeps ids apart across restarts
  std::optional<Loaded> loaded_;
  std::atomic<bool> ready_ = false;
  std::atomic<uint64_t> requests_ = 0, refused_ = 0;
  Budget places_, bodies_, queue_;
  Workshop workshop_;
  Dispatcher dispatcher_;
};

HttpResponse json_response(int status, std::function<void(JsonWriter&)> write);

inline std::chrono::milliseconds as_duration(double seconds) {
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

}  // namespace plimsoll::server
