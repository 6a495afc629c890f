#pragma once

#include "server/api/api.h"
#include "server/dispatcher.h"
#include "server/preprocessor.h"
#include "server/server.h"
#include "server/token_routes.h"

namespace plimsoll::server {

class RequestBuilder;

// The routes.
class Service final : public HttpHandler {
 public:
  // `reclaim` drops a client that is slow to read, and with it whatever its request holds.
  Service(Settings settings, const Plan& plan, Drain& drain, const Log& log, const Budget::Reclaim& reclaim);

  Status start() { return preprocessor_.start(); }
  Status run(const Model& model, Engine& engine, Host host);

  std::optional<HttpResponse> answer_head(HttpRequest& request) override;
  HttpResponse answer_fault(const HttpRequest& request, HttpFault fault) override;
  HttpResponse answer(HttpRequest& request) override;

  const Limits& limits() const { return limits_; }

 private:
  using Answer = std::variant<HttpResponse, Failure>;
  struct Loaded {
    Model model;
    Plan plan;
    Host host;
  };

  std::optional<Answer> route_head(const HttpRequest& request);
  Answer route_body(HttpRequest& request);
  HttpResponse finish(const HttpRequest& request, Answer answer);
  HttpResponse refuse(const HttpRequest& request, const Failure& failure);
  void note_refusal(const HttpRequest& request, const Failure& failure);
  HttpResponse health() const;
  HttpResponse models(std::string_view name) const;
  HttpResponse status(bool as_metrics) const;

  // In service_generate.cc.
  Answer generate(HttpRequest& request, const Api& api);
  Answer count_tokens(HttpRequest& request);
  Answer convert_tokens(HttpRequest& request, decltype(tokenize)& convert);
  std::optional<Failure> prepare(HttpRequest& request, FunctionRef<Status()> work);
  std::optional<Failure> build_request(HttpRequest& request, const Api& api, RequestBuilder& builder,
                                       FunctionRef<Status()> last_step);
  Answer deliver(const HttpRequest& request, uint64_t number, Budget::Lease place, RequestBuilder& builder);

  const Settings settings_;
  const Limits limits_;
  const Drain& drain_;
  const Log& log_;
  const std::string id_prefix_;  // keeps ids apart across restarts
  std::optional<Loaded> loaded_;
  std::atomic<bool> ready_ = false;
  std::atomic<uint64_t> requests_ = 0, refused_ = 0;
  Budget places_, queue_;
  Preprocessor preprocessor_;
  Dispatcher dispatcher_;
};

HttpResponse json_response(int status, std::function<void(JsonWriter&)> write);

inline std::chrono::milliseconds as_duration(double seconds) {
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

}  // namespace plimsoll::server
