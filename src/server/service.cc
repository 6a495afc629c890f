#include "server/service.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "base/utf8.h"
#include "page_files.h"
#include "server/access.h"
#include "server/media_trimmer.h"
#include "server/status.h"

namespace plimsoll::server {
namespace {

constexpr std::string_view kModels = "/models", kCountTokens = "/messages/count_tokens";
constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'";

// Clients differ in whether their base URL has the version.
std::string_view route_of(const HttpRequest& request) {
  return std::string_view(request.path).substr(request.path.starts_with("/v1/") ? 3 : 0);
}

const Api* api_at(std::string_view route) {
  if (route == "/chat/completions") return &kChatApi;
  if (route == "/completions") return &kCompletionsApi;
  if (route == "/responses") return &kResponsesApi;
  if (route == "/messages" || route == kCountTokens) return &kMessagesApi;
  return nullptr;
}

Failure failure_of(HttpFault fault, const Limits& limits) {
  using enum Failure::Kind;
  switch (fault) {
    case HttpFault::kHeadTooLarge:
      return {kInvalid, fmt::format("the headers are over the limit of {} bytes", HttpLimits::kHead.count())};
    case HttpFault::kBodyTooLarge: {
      const std::string excess = fmt::format("the body is over the limit of {} bytes", limits.body.count());
      return {kTooLarge, overflow(excess, limits.context).message};
    }
    case HttpFault::kNoRoom:
      return {kBusy, "the request was still arriving when others needed its room; send it again"};
    case HttpFault::kTooSlow:
      return {kInvalid, "the request did not arrive whole and in time; send it again"};
    default:
      return {kInvalid, "the request is not well-formed HTTP/1.1; the URL must begin with http://, as there is no TLS"};
  }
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

Service::Service(Settings settings, const Plan& plan, Drain& drain, const Log& log, const Budget::Reclaim& reclaim)
    : settings_(std::move(settings)),
      limits_(*plan.options.context, plan.options.parallel),
      drain_(drain),
      log_(log),
      id_prefix_(fmt::format("{:08x}", std::random_device()())),
      places_(limits_.places, reclaim),
      queue_(limits_.queue.count(), reclaim),
      dispatcher_(limits_, drain, reclaim) {}

Status Service::run(const Model& model, Engine& engine, Host host) {
  loaded_.emplace(model, engine.plan(), std::move(host));
  ready_ = true;
  return dispatcher_.run(engine);
}

std::optional<HttpResponse> Service::answer_head(HttpRequest& request) {
  if (std::optional<Answer> answer = route_head(request)) return finish(request, *std::move(answer));
  if (api_at(route_of(request)) != nullptr && Bytes(request.body_bytes.value_or(UINT64_MAX)) > limits_.body) {
    request.body_filter = std::bind_front(&MediaTrimmer::add, MediaTrimmer());
  }
  return {};
}

HttpResponse Service::answer_fault(const HttpRequest& request, HttpFault fault) {
  return finish(request, failure_of(fault, limits_));
}

HttpResponse Service::answer(HttpRequest& request) try {
  return finish(request, route_body(request));
} catch (const std::bad_alloc&) {
  return finish(request, Failure{Failure::Kind::kBusy, "the server has no memory for this request now; try again"});
}

HttpResponse Service::finish(const HttpRequest& request, Answer answer) {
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

std::optional<Service::Answer> Service::route_head(const HttpRequest& request) {
  const std::string_view path = route_of(request), method = request.method;
  const bool reads = method == "GET" || method == "HEAD";
  if (std::optional<Failure> failure = check_host_and_origin(request, settings_)) return *failure;
  if (method == "OPTIONS") return HttpResponse{.status = 204};
  if (reads && path == "/health") return health();
  if (std::optional<HttpResponse> file = page_file(request.path); file && reads) return *file;
  if (std::optional<Failure> failure = check_key(request, settings_)) return *failure;

  const bool has_body = api_at(path) != nullptr || path == "/tokenize" || path == "/detokenize";
  const bool is_model = path == kModels || path.starts_with("/models/");
  if (!has_body && !is_model && path != "/plan" && path != "/metrics") {
    return Failure{Failure::Kind::kNotFound,
                   "there is no such route; the APIs are /v1/chat/completions, /v1/completions, /v1/responses, "
                   "/v1/messages and /v1/models"};
  }
  if (has_body ? method != "POST" : !reads) {
    return Failure{Failure::Kind::kMethod, has_body ? "this route takes POST" : "this route takes GET"};
  }
  if (!ready_) return Failure{Failure::Kind::kBusy, "the model is loading; try again"};
  if (is_model) return models(whole_characters(path.substr(std::min(path.size(), kModels.size() + 1)), kLongestName));
  if (!has_body) return status(path == "/metrics");
  if (const std::string_view coding = request.header("Content-Encoding"); !coding.empty() && coding != "identity") {
    return Failure{Failure::Kind::kInvalid, "a compressed body is not supported; send plain JSON"};
  }
  return {};
}

Service::Answer Service::route_body(HttpRequest& request) {
  const std::string_view route = route_of(request);
  if (route == kCountTokens) return count_tokens(request);
  if (const Api* api = api_at(route)) return generate(request, *api);
  return convert_tokens(request, route == "/tokenize" ? tokenize : detokenize);
}

void Service::note_refusal(const HttpRequest& request, const Failure& failure) {
  if (request.method != "POST") return;  // probes and the page's polling would fill the log
  ++refused_;
  log_.write(fmt::format("{:?}: refused with {}, {:?}", request.path.substr(0, 80), failure.status(), failure.message));
}

HttpResponse Service::refuse(const HttpRequest& request, const Failure& failure) {
  const Api* api = api_at(route_of(request));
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
  const Status files = ready_ ? loaded_->model.check_unchanged() : Status();
  const std::string_view state = !files.ok() ? "failed" : drain_.begun() ? "draining" : ready_ ? "ok" : "loading";
  return json_response(state == "ok" ? 200 : 503, [state, files](JsonWriter& json) {
    json.object().field("status", state);
    if (!files.ok()) write_openai_error(json, Failure::from(files.error()));
    json.end();
  });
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
