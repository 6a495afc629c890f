#include <fmt/format.h>

#include <csignal>

#include "base/errors.h"
#include "cli/commands.h"
#include "cli/heap.h"
#include "cli/hosting.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "cli/terminal.h"
#include "server/server.h"

namespace plimsoll::cli {
namespace {

constexpr double kLongestSeconds = 86400;

Status check_settings(const server::Settings& settings) {
  if (settings.host.empty()) return bad_usage("--host is empty; give an address such as 127.0.0.1");
  if (!(settings.keep_alive_seconds > 0 && settings.keep_alive_seconds <= kLongestSeconds))
    return bad_usage("--keep-alive must be above 0 and at most {} seconds", kLongestSeconds);
  if (!(settings.drain_seconds >= 0 && settings.drain_seconds <= kLongestSeconds))
    return bad_usage("--drain must be from 0 to {} seconds", kLongestSeconds);
  return {};
}

std::string url_of(const std::string& host, uint16_t port) {
  if (host == "0.0.0.0" || host == "::") return fmt::format("http://localhost:{}", port);
  return host.find(':') == std::string::npos ? fmt::format("http://{}:{}", host, port)
                                             : fmt::format("http://[{}]:{}", host, port);
}

void announce_listening(const Arguments& arguments, const server::Server& server) {
  const server::ServerPlan& plan = server.plan();
  const server::Settings& settings = arguments.server;
  const bool loopback = settings.host.starts_with("127.") || settings.host == "::1" || settings.host == "localhost";
  if (!loopback && settings.api_key.empty())
    server.log(
        fmt::format("plimsoll: warning: anyone who can reach {} can use the model; set --api-key", settings.host));
  if (!arguments.json) return;
  print_object([&](JsonWriter& json) {
    json.field("url", url_of(settings.host, server.port()))
        .field("context", plan.limits.context)
        .field("limit_bytes", plan.limit)
        .field("planned_bytes", plan.planned);
  });
  std::fflush(stdout);
}

constexpr const char* kHints = R"(
Serving {what} at {url}
{models}, {parallel} at once, {planned} planned of {limit}.

  Chat page    {url}/
  OpenAI API   base URL {url}/v1 (Open WebUI, Cline: context window {context})
  Ollama API   OLLAMA_HOST={url}
  Claude Code  ANTHROPIC_BASE_URL={url} ANTHROPIC_AUTH_TOKEN={key} \
                 CLAUDE_CODE_MAX_CONTEXT_TOKENS={context} claude{claude_model}
  Codex        codex -m '{model}' -c model_provider=plimsoll -c model_context_window={context} \
                 -c 'model_providers.plimsoll={{name="Plimsoll",base_url="{url}/v1"{codex_key}}}'
  Aider        aider --model 'openai/{model}' --openai-api-base {url}/v1 --openai-api-key {key}
  OpenCode     a provider with npm "@ai-sdk/openai-compatible", baseURL "{url}/v1", limit.context {context}
)";

std::string hints(const Arguments& arguments, const server::Server& server) {
  const server::ServerPlan& plan = server.plan();
  const bool keyed = !arguments.server.api_key.empty();
  const auto chatting = std::ranges::find_if(plan.models, [](const auto& model) { return model.details.chats; });
  const server::ServedModel& shown = chatting == plan.models.end() ? plan.models.front() : *chatting;
  std::string models;
  for (const server::ServedModel& model : plan.models)
    models += fmt::format("  {:<56} context {:>6}, {:>10}\n", model.file.name, model.context(), model.share);
  return fmt::format(kHints, fmt::arg("what", plan.is_single ? shown.file.name : "these models"),
                     fmt::arg("models", plan.is_single ? fmt::format("Context {} tokens", shown.context())
                                                       : models + "Each is loaded when it is asked for"),
                     fmt::arg("model", shown.file.name), fmt::arg("url", url_of(arguments.server.host, server.port())),
                     fmt::arg("context", shown.context()), fmt::arg("parallel", plan.parallel),
                     fmt::arg("planned", plan.planned), fmt::arg("limit", plan.limit),
                     fmt::arg("key", keyed ? "$PLIMSOLL_API_KEY" : "none"),
                     fmt::arg("claude_model", plan.is_single ? "" : " --model '" + shown.file.name + "'"),
                     fmt::arg("codex_key", keyed ? R"(,env_key="PLIMSOLL_API_KEY")" : ""));
}

Status serve_one(const Arguments& arguments) {
  std::optional<Options> options;
  std::optional<Model> opened;
  std::optional<server::Server> server;
  // It listens before any weight is fetched, so that a taken port is found at once and /health can say "loading".
  const auto plan_and_listen = [&](const Model& model) -> Result<Plan> {
    if (!options) {
      TRY(validate(arguments.sampling.over(model.default_sampling())));
      if (const Status chat = model.vocabulary().check_chat_template(); !chat.ok() && model.embedding_size() == 0)
        warn("only /v1/completions will work: " + chat.error().message);
      TRY_ASSIGN(options, server_options(model, arguments));
    }
    TRY_ASSIGN(Plan plan, plan_process(model, *options));
    if (server || !plan.fits()) return plan;
    server::Host host = make_host(arguments, opened);
    host.on_ready = [&](const server::ServedModel&) { server->log(hints(arguments, *server)); };
    server::ServerPlan served = server::plan_for_one(model_file({arguments.model_name, arguments.model}), model, plan);
    TRY_ASSIGN(server, server::Server::start(arguments.server, std::move(served), std::move(host), stop_asked()));
    announce_listening(arguments, *server);
    return plan;
  };
  {
    TRY_ASSIGN(const PlannedModel planned, fetch_planned(arguments, plan_and_listen));
    opened = planned.model;
  }
  stop_on_signals();
  return server->run();
}

Result<std::vector<server::ModelFile>> files_to_serve(const Arguments& arguments) {
  std::vector<server::ModelFile> files;
  for (const NamedModel& named : arguments.served) {
    if (std::ranges::count(files, named.name, &server::ModelFile::name) > 0)
      return bad_usage("two models are called {}; leave one out, or link it under another name", named.name);
    files.push_back(model_file(named));
  }
  if (!files.empty()) return files;
  TRY_ASSIGN(const std::vector<StoredModel> stored, list_models());
  for (const StoredModel& model : stored) {
    if (!model.warning.empty()) warn(model.warning);
    files.push_back({model.name, model.name, model.path, model.modified});
  }
  return files;
}

// Of the whole library, a model that cannot run is left out. One that was named is an error.
Result<server::ServerPlan> plan_several(const Arguments& arguments) {
  TRY(validate(arguments.sampling.over({})));
  TRY_ASSIGN(const std::vector<server::ModelFile> files, files_to_serve(arguments));
  const auto open = [&](const std::string& path, Bytes most_heap) -> Result<Model> {
    limit_heap(most_heap);
    try {
      return plimsoll::open_headers(path, arguments.opening, {.warn = warn});
    } catch (const std::bad_alloc&) {
      return does_not_fit("its headers do not fit; raise --memory");
    }
  };
  const auto leave_out = [&](const server::ModelFile& file, const Error& error) -> Status {
    if (!arguments.served.empty() || error.kind == ErrorKind::kBadUsage) return error;
    warn(fmt::format("{0} is left out, since it {1}; `plimsoll show {0}` says more", file.name,
                     error.kind == ErrorKind::kDoesNotFit ? "does not fit" : "cannot be run"));
    return {};
  };
  TRY_ASSIGN(server::ServerPlan plan,
             server::plan_for_several(files, process_options(arguments.options), open, leave_out));
  if (plan.models.empty()) return bad_usage("there is no model to serve; name one, or get one with `plimsoll pull`");
  for (server::ServedModel& model : plan.models) {
    for (const std::string& warning : model.plan.warnings) warn(model.file.name + ": " + warning);
    if (!is_hub_name(model.file.path)) continue;
    TRY_ASSIGN(model.file.path, download(model.file.path, false));
    model.file.modified = model_file({"", model.file.path}).modified;
  }
  return plan;
}

Status serve_several(const Arguments& arguments) {
  TRY_ASSIGN(server::ServerPlan plan, plan_several(arguments));
  limit_heap(plan.own_heap);
  std::optional<Model> none;
  TRY_ASSIGN(server::Server server,
             server::Server::start(arguments.server, std::move(plan), make_host(arguments, none), stop_asked()));
  stop_on_signals();
  announce_listening(arguments, server);
  server.log(hints(arguments, server));
  return server.run();
}

}  // namespace

Status serve_command(const Arguments& arguments) {
  TRY(check_settings(arguments.server));
  // A log that is closed, or has reached the largest size allowed, must not end the server.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return arguments.model.empty() ? serve_several(arguments) : serve_one(arguments);
}

}  // namespace plimsoll::cli
