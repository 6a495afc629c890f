#pragma once

#include "server/api/api.h"
#include "server/api/embeddings.h"
#include "server/loaded_models.h"
#include "server/preprocessor.h"
#include "server/status.h"
#include "server/token_routes.h"

namespace plimsoll::server {

class RequestBuilder;

// The routes.
class Service final : public HttpHandler {
 public:
  using Answer = std::variant<HttpResponse, Failure>;

  // `reclaim` drops a client that is slow to read, and with it whatever its request holds.
  Service(Settings settings, ServerPlan plan, Host host, Drain& drain, const Log& log, const Budget::Reclaim& reclaim);

  Status start() { return preprocessor_.start(); }
  Status run() { return models_.run(); }

  std::optional<HttpResponse> answer_head(HttpRequest& request) override;
  HttpResponse answer_fault(const HttpRequest& request, HttpFault fault) override;
  HttpResponse answer(HttpRequest& request) override;
  // For a POST whose body is whole, from anywhere.
  Answer route_body(HttpRequest& request);

  const ServerPlan& plan() const { return plan_; }
  Preprocessor& preprocessor() { return preprocessor_; }
  Activity activity() const { return commons_.ledger.activity(); }

 private:
  // What a request holds from when its turn has come until its response has been sent.
  struct Admission {
    Budget::Lease places;
    LoadedModels::Lease loaded;
    double load_seconds = 0;
  };
  using Work = FunctionRef<Answer(Admission&)>;

  std::optional<Answer> route_head(const HttpRequest& request);
  std::optional<Answer> route_get(std::string_view route);
  HttpResponse finish(const HttpRequest& request, Answer answer);
  HttpResponse refuse(const HttpRequest& request, const Failure& failure);
  void note_refusal(const HttpRequest& request, const Failure& failure);
  HttpResponse health() const;
  Snapshot snapshot() const;

  // In service_models.cc.
  std::variant<size_t, Failure> find_model(std::string_view name) const;
  Answer with_model(HttpRequest& request, Work work);
  Answer show_model(HttpRequest& request);
  std::optional<Failure> prepare(HttpRequest& request, FunctionRef<Status(Bytes& lacking)> work);
  Answer prepare_small(HttpRequest& request, LoadedModels::Lease loaded, FunctionRef<Result<SmallAnswer>()> make);

  // In service_generate.cc.
  Answer generate(HttpRequest& request, const Api& api, Admission& admission);
  Answer count_tokens(HttpRequest& request, const LoadedModel& loaded);
  Answer deliver(const HttpRequest& request, const Api& api, uint64_t number, Admission admission,
                 std::list<RequestBuilder>& builders);

  // In service_embed.cc.
  Answer embed(HttpRequest& request, EmbeddingForm form, Admission& admission);

  const Settings settings_;
  const ServerPlan plan_;
  const Host host_;
  const Log& log_;
  const std::string id_prefix_;  // keeps ids apart across restarts
  std::vector<std::string> full_names_;
  std::atomic<uint64_t> requests_ = 0, refused_ = 0;
  Budget places_, queue_;
  Turns for_places_, for_queue_;
  Preprocessor preprocessor_;
  Commons commons_;
  LoadedModels models_;
};

HttpResponse json_response(int status, std::function<void(JsonWriter&)> write);

inline std::chrono::milliseconds as_duration(double seconds) {
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

}  // namespace plimsoll::server
