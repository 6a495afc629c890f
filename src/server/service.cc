#include "server/service.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "base/utf8.h"
#include "page_files.h"
#include "server/access.h"
#include "server/api/listings.h"
#include "server/api/ollama.h"
#include "server/markdown.h"
#include "server/media_trimmer.h"

namespace plimsoll::server {
namespace {

constexpr std::string_view kCountTokens = "/messages/count_tokens";
constexpr auto kOtherPosts = std::to_array<std::string_view>({"/tokenize", "/detokenize", "/markdown", "/api/show"});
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
  if (route == "/infill") return &kInfillApi;
  if (route == "/api/chat") return &kOllamaChatApi;
  if (route == "/api/generate") return &kOllamaGenerateApi;
  return nullptr;
}

std::optional<EmbeddingForm> embedding_form_at(std::string_view route) {
  if (route == "/embeddings") return EmbeddingForm::kOpenAi;
  if (route == "/api/embed") return EmbeddingForm::kOllama;
  if (route == "/api/embeddings") return EmbeddingForm::kOllamaSingle;
  return {};
}

bool takes_body(std::string_view route) {
  return api_at(route) != nullptr || embedding_form_at(route) || std::ranges::count(kOtherPosts, route) > 0;
}

Failure no_route() {
  return {Failure::Kind::kNotFound,
          "there is no such route; the APIs are /v1/chat/completions, /v1/completions, /v1/responses, /v1/messages, "
          "/v1/embeddings and /v1/models, and Ollama's for running models, but not those for changing them"};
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
  const auto found = std::ranges::find(kPageFiles, path == "/" ? "/page.html" : path, &PageFile::path);
  if (found == kPageFiles.end()) return {};
  const char* type = path.ends_with(".js") ? "javascript" : path.ends_with(".css") ? "css" : "html";
  return HttpResponse{.content_type = fmt::format("text/{}; charset=utf-8", type),
                      .headers = {{"Content-Security-Policy", kPagePolicy}},
                      .write_body = [text = found->text](ByteSink sink) { sink(text); }};
}

}  // namespace

HttpResponse json_response(int status, std::function<void(JsonWriter&)> write) {
  return {.status = status, .write_body = [write = std::move(write)](ByteSink sink) {
            JsonWriter json(sink);
            write(json);
            json.flush();
          }};
}

Service::Service(Settings settings, ServerPlan plan, Host host, Drain& drain, const Log& log,
                 const Budget::Reclaim& reclaim)
    : settings_(std::move(settings)),
      plan_(std::move(plan)),
      host_(std::move(host)),
      log_(log),
      id_prefix_(fmt::format("{:08x}", std::random_device()())),
      places_(plan_.limits.places, reclaim),
      queue_(plan_.limits.queue.count(), reclaim),
      commons_{plan_.limits, drain, Budget((plan_.limits.replies + plan_.limits.reply_reserve).count(), reclaim)},
      models_(plan_, host_, settings_, commons_, log) {
  for (const ServedModel& model : plan_.models) full_names_.push_back(model.file.full_name);
}

std::optional<HttpResponse> Service::answer_head(HttpRequest& request) {
  if (std::optional<Answer> answer = route_head(request)) return finish(request, *std::move(answer));
  if (api_at(route_of(request)) != nullptr && Bytes(request.body_bytes.value_or(UINT64_MAX)) > plan_.limits.body) {
    request.body_filter = std::bind_front(&MediaTrimmer::add, MediaTrimmer());
  }
  return {};
}

HttpResponse Service::answer_fault(const HttpRequest& request, HttpFault fault) {
  return finish(request, failure_of(fault, plan_.limits));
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
    response.headers.emplace_back("Retry-After", std::to_string(commons_.ledger.time_between_replies().count()));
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

  if (!takes_body(path)) {
    std::optional<Answer> answer = route_get(path);
    return !answer ? no_route() : reads ? *std::move(answer) : Failure{Failure::Kind::kMethod, "this route takes GET"};
  }
  if (method != "POST") return Failure{Failure::Kind::kMethod, "this route takes POST"};
  if (!models_.is_ready()) return Failure{Failure::Kind::kBusy, "the model is loading; try again"};
  if (const std::string_view coding = request.header("Content-Encoding"); !coding.empty() && coding != "identity") {
    return Failure{Failure::Kind::kInvalid, "a compressed body is not supported; send plain JSON"};
  }
  return {};
}

std::optional<Service::Answer> Service::route_get(std::string_view route) {
  constexpr std::string_view kOneModel = "/models/";
  const auto of_now = [&](void (*write)(JsonWriter&, const Snapshot&)) {
    return json_response(200, [write, now = snapshot()](JsonWriter& json) { write(json, now); });
  };
  if (route == "/plan") return of_now(write_plan);
  if (route == "/models" || route == kOneModel) return of_now(write_openai_models);
  if (route == "/api/tags") return of_now(write_ollama_tags);
  if (route == "/api/ps") return of_now(write_ollama_loaded);
  if (route == "/api/version") return json_response(200, write_ollama_version);
  if (route == "/metrics") {
    return HttpResponse{.content_type = "text/plain; version=0.0.4; charset=utf-8",
                        .write_body = [text = metrics_text(snapshot())](ByteSink sink) { sink(text); }};
  }
  if (!route.starts_with(kOneModel)) return {};
  const auto found = find_model(whole_characters(route.substr(kOneModel.size()), kLongestName));
  if (const Failure* failure = std::get_if<Failure>(&found)) return *failure;
  return json_response(
      200, [&model = plan_.models[std::get<size_t>(found)]](JsonWriter& json) { write_openai_model(json, model); });
}

Service::Answer Service::route_body(HttpRequest& request) {
  const std::string_view route = route_of(request);
  if (!takes_body(route)) return no_route();
  if (route == "/markdown") return prepare_small(request, {}, [&] { return answer_markdown(request.body); });
  if (route == "/api/show") return show_model(request);
  return with_model(request, [&](Admission& admission) {
    const LoadedModel& loaded = *admission.loaded;
    if (route == kCountTokens) return count_tokens(request, loaded);
    if (const Api* api = api_at(route)) return generate(request, *api, admission);
    if (const std::optional<EmbeddingForm> form = embedding_form_at(route)) return embed(request, *form, admission);
    return prepare_small(request, admission.loaded, [&] {
      return (route == "/tokenize" ? tokenize : detokenize)(loaded.model, loaded.limits, request.body);
    });
  });
}

void Service::note_refusal(const HttpRequest& request, const Failure& failure) {
  if (request.method != "POST") return;  // probes and the page's polling would fill the log
  ++refused_;
  log_.write(fmt::format("{:?}: refused with {}, {:?}", request.path.substr(0, 80), failure.status(), failure.message));
}

HttpResponse Service::refuse(const HttpRequest& request, const Failure& failure) {
  const Api* api = api_at(route_of(request));
  const auto write_error = api != nullptr                                ? api->write_error
                           : is_ollama_route(request.path)               ? write_ollama_error
                           : request.header("anthropic-version").empty() ? write_openai_error
                                                                         : write_anthropic_error;
  note_refusal(request, failure);
  return json_response(failure.status(), [write_error, failure](JsonWriter& json) {
    write_error(json.object(), failure);
    json.end();
  });
}

HttpResponse Service::health() const {
  const Status files = models_.check_unchanged();
  const std::string_view state = !files.ok()              ? "failed"
                                 : commons_.drain.begun() ? "draining"
                                 : models_.is_ready()     ? "ok"
                                                          : "loading";
  return json_response(state == "ok" ? 200 : 503, [state, files](JsonWriter& json) {
    json.object().field("status", state);
    if (!files.ok()) write_openai_error(json, Failure::from(files.error()));
    json.end();
  });
}

Snapshot Service::snapshot() const {
  return {plan_, models_.states(), models_.past(), activity(), host_.heap_in_use(), refused_};
}

}  // namespace plimsoll::server
