#include "server/service.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "page_files.h"
#include "server/access.h"
#include "server/status.h"

namespace plimsoll::server {
namespace {

constexpr std::string_view kModels = "/v1/models", kCountTokens = "/v1/messages/count_tokens";
constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'";

const Api* api_at(std::string_view path) {
  if (path == "/v1/chat/completions") return &kChatApi;
  if (path == "/v1/completions") return &kCompletionsApi;
  if (path == "/v1/responses") return &kResponsesApi;
  if (path == "/v1/messages" || path == kCountTokens) return &kMessagesApi;
  return nullptr;
}

std::optional<HttpResponse> page_file(std::string_view path) {
  const auto file = [](const char* type, std::string_view text) {
    return HttpResponse{.content_type = type,
                        .headers = {{"Content-Security-Policy", kPagePolicy}},
                        .write_body = [text](ByteSink sink) { sink(text); }};
  };
  if (path == "/") return file("text/html; charset=utf-8", kPageHtml);
  if (path == "/page.css") return file("text/css; charset=utf-8", kPageCss);
  if (path == "/page.js") return file("text/javascript; charset=utf-8", kPageJs);
  return {};
}

}  // namespace

HttpResponse json_response(int status, std::function<void(JsonWriter&)> write) {
  return {.status = status, .write_body = [write = std::move(write)](ByteSink sink) {
            JsonWriter json(sink);
            write(json);
            json.flush();
          }};
}

Service::Service(Settings settings, const Plan& plan, const std::atomic<bool>& stop)
    : settings_(std::move(settings)),
      limits_(*plan.options.context, plan.options.parallel),
      stop_(stop),
      id_prefix_(fmt::format("{:08x}", std::random_device()())),
      places_(limits_.places),
      bodies_(limits_.bodies.count()),
      queue_(limits_.queue.count()),
      dispatcher_(limits_, stop, as_duration(settings_.drain_seconds)) {}

void Service::run(const Model& model, Engine& engine, Host host) {
  loaded_.emplace(model, engine.plan(), std::move(host));
  ready_ = true;
  dispatcher_.run(engine);
}

HttpResponse Service::handle(const HttpRequest& request) {
  Answer answer;
  try {
    answer = route(request);
  } catch (const std::bad_alloc&) {
    answer = Failure{Failure::Kind::kBusy, "the server has no memory for this request now; try again"};
  }
  HttpResponse response = std::holds_alternative<Failure>(answer) ? refuse(request, std::get<Failure>(answer))
                                                                  : std::get<HttpResponse>(std::move(answer));
  response.headers.emplace_back("Cache-Control", "no-store");
  response.headers.emplace_back("X-Content-Type-Options", "nosniff");
  if (response.status == 503) {
    response.headers.emplace_back("Retry-After", std::to_string(dispatcher_.time_between_replies().count()));
  }
  add_cors_headers(request, settings_, response);
  return response;
}

Service::Answer Service::route(const HttpRequest& request) {
  const std::string_view path = request.path(), method = request.method();
  const bool reads = method == "GET" || method == "HEAD";
  if (std::optional<Failure> failure = check_host_and_origin(request, settings_)) return *failure;
  if (method == "OPTIONS") return HttpResponse{.status = 204};
  if (reads && path == "/health") return health();
  if (std::optional<HttpResponse> file = page_file(path); file && reads) return *file;
  if (std::optional<Failure> failure = check_key(request, settings_)) return *failure;

  const Api* api = api_at(path);
  const bool is_model = path == kModels || path.starts_with("/v1/models/");
  if (api == nullptr && !is_model && path != "/plan" && path != "/metrics") {
    return Failure{Failure::Kind::kNotFound,
                   "there is no such route; the APIs are /v1/chat/completions, /v1/completions, /v1/responses, "
                   "/v1/messages and /v1/models"};
  }
  if (api != nullptr ? method != "POST" : !reads) {
    return Failure{Failure::Kind::kMethod, api != nullptr ? "this route takes POST" : "this route takes GET"};
  }
  if (!ready_) return Failure{Failure::Kind::kBusy, "the model is loading; try again"};
  if (is_model) return models(path.substr(std::min(path.size(), kModels.size() + 1)));
  if (api == nullptr) return status(path == "/metrics");
  return path == kCountTokens ? count_tokens(request) : generate(request, *api);
}

void Service::note_refusal(const HttpRequest& request, const Failure& failure) {
  if (request.method() != "POST") return;  // probes and the page's polling would fill the log
  ++refused_;
  const std::string line =
      fmt::format("{:?}: refused with {}, {:?}\n", request.path().substr(0, 80), failure.status(), failure.message);
  std::fputs(line.c_str(), stderr);
}

HttpResponse Service::refuse(const HttpRequest& request, const Failure& failure) {
  const Api* api = api_at(request.path());
  const auto write_error = api != nullptr                                ? api->write_error
                           : request.header("anthropic-version").empty() ? write_openai_error
                                                                         : write_anthropic_error;
  note_refusal(request, failure);
  return json_response(failure.status(), [write_error, failure](JsonWriter& json) {
    write_error(json.object(), failure);
    json.end();
  });
}

HttpResponse Service::health() const {
  const char* state = stop_ ? "draining" : ready_ ? "ok" : "loading";
  return json_response(ready_ && !stop_ ? 200 : 503,
                       [state](JsonWriter& json) { json.object().field("status", state).end(); });
}

// With the members that either maker's clients need. Any name finds the model.
HttpResponse Service::models(std::string_view name) const {
  return json_response(200, [this, name](JsonWriter& json) {
    const std::string& own = loaded_->host.model_name;
    if (name.empty()) json.object().field("object", "list").field("has_more", false).list("data");
    json.object().field("id", name.empty() ? own : name).field("object", "model").field("type", "model");
    json.field("display_name", own).field("owned_by", "plimsoll");
    json.field("created", 0).field("created_at", "1970-01-01T00:00:00Z");
    for (const char* key : {"context_length", "max_model_len", "max_input_tokens"}) json.field(key, limits_.context);
    json.end();
    if (name.empty()) json.end().end();
  });
}

HttpResponse Service::status(bool as_metrics) const {
  const Host& host = loaded_->host;
  const Snapshot now{host.model_name, loaded_->plan, limits_, dispatcher_.activity(), host.heap_in_use(), refused_};
  if (!as_metrics) return json_response(200, [now](JsonWriter& json) { write_plan(json, now); });
  return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
          .write_body = [text = metrics_text(now)](ByteSink sink) { sink(text); }};
}

}  // namespace plimsoll::server
