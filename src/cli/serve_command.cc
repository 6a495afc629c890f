#include <fmt/format.h>

#include <csignal>
#include <filesystem>

#include "base/errors.h"
#include "cli/commands.h"
#include "cli/heap.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "cli/terminal.h"
#include "plimsoll/hub.h"
#include "server/limits.h"
#include "server/server.h"

namespace plimsoll::cli {
namespace {

constexpr double kLongestSeconds = 86400;

std::atomic<bool> stop_asked{false};

// The first signal drains, and a second SIGTERM or Ctrl-C ends the program.
void drain_on_signals() {
  struct sigaction action = {};
  action.sa_handler = [](int) { stop_asked = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGINT, &action, nullptr);
  action.sa_flags = SA_RESTART;  // a closing terminal sends SIGHUP twice
  struct sigaction on_hangup = {};
  sigaction(SIGHUP, nullptr, &on_hangup);
  if (on_hangup.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // as under nohup
}

Status check_settings(const server::Settings& settings) {
  if (settings.host.empty()) return bad_usage("--host is empty; give an address such as 127.0.0.1");
  if (!(settings.keep_alive_seconds > 0 && settings.keep_alive_seconds <= kLongestSeconds))
    return bad_usage("--keep-alive must be above 0 and at most {} seconds", kLongestSeconds);
  if (!(settings.drain_seconds >= 0 && settings.drain_seconds <= kLongestSeconds))
    return bad_usage("--drain must be from 0 to {} seconds", kLongestSeconds);
  return {};
}

std::string short_name(const std::string& model) {
  if (is_hub_name(model)) return model.substr(model.find('/') + 1);
  std::filesystem::path path = std::filesystem::absolute(model).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  return path.extension() == ".gguf" ? path.stem() : path.filename();
}

std::string url_of(const std::string& host, uint16_t port) {
  if (host == "0.0.0.0" || host == "::") return fmt::format("http://localhost:{}", port);
  return host.find(':') == std::string::npos ? fmt::format("http://{}:{}", host, port)
                                             : fmt::format("http://[{}]:{}", host, port);
}

void announce_listening(const Arguments& arguments, const Plan& plan, const server::Server& server) {
  const server::Settings& settings = arguments.server;
  const bool loopback = settings.host.starts_with("127.") || settings.host == "::1" || settings.host == "localhost";
  if (!loopback && settings.api_key.empty())
    server.log(
        fmt::format("plimsoll: warning: anyone who can reach {} can use the model; set --api-key", settings.host));
  if (!arguments.json) return;
  print_object([&](JsonWriter& json) {
    json.field("url", url_of(settings.host, server.port()))
        .field("context", *plan.options.context)
        .field("limit_bytes", plan.limit)
        .field("planned_bytes", plan.planned);
  });
  std::fflush(stdout);
}

constexpr const char* kHints = R"(
Serving {model} at {url}
Context {context} tokens, {parallel} at once, {planned} planned of {limit}.

  Chat page    {url}/
  OpenAI API   base URL {url}/v1 (Open WebUI, Cline: context window {context})
  Claude Code  ANTHROPIC_BASE_URL={url} ANTHROPIC_AUTH_TOKEN={key} \
                 CLAUDE_CODE_MAX_CONTEXT_TOKENS={context} claude
  Codex        codex -m '{model}' -c model_provider=plimsoll -c model_context_window={context} \
                 -c 'model_providers.plimsoll={{name="Plimsoll",base_url="{url}/v1"{codex_key}}}'
  Aider        aider --model 'openai/{model}' --openai-api-base {url}/v1 --openai-api-key {key}
  OpenCode     a provider with npm "@ai-sdk/openai-compatible", baseURL "{url}/v1", limit.context {context}
)";

std::string hints(const Arguments& arguments, const Plan& plan, const std::string& url) {
  const bool keyed = !arguments.server.api_key.empty();
  return fmt::format(kHints, fmt::arg("model", short_name(arguments.model)), fmt::arg("url", url),
                     fmt::arg("context", *plan.options.context), fmt::arg("parallel", plan.options.parallel),
                     fmt::arg("planned", plan.planned), fmt::arg("limit", plan.limit),
                     fmt::arg("key", keyed ? "$PLIMSOLL_API_KEY" : "none"),
                     fmt::arg("codex_key", keyed ? R"(,env_key="PLIMSOLL_API_KEY")" : ""));
}

Result<Options> options_from_headers(const Arguments& arguments) {
  TRY_ASSIGN(const Model model, open_headers(arguments));
  TRY(validate(arguments.sampling.over(model.default_sampling())));
  if (const Status chat = model.vocabulary().check_chat_template(); !chat.ok())
    warn("only /v1/completions will work: " + chat.error().message);
  return server_options(model, arguments);
}

}  // namespace

Result<Options> server_options(const Model& model, const Arguments& arguments) {
  return server::serving_options(arguments.options,
                                 [&](const Options& options) { return plan_process(model, options); });
}

Status serve_command(const Arguments& arguments) {
  TRY(check_settings(arguments.server));
  // A log that is closed, or has reached the largest size allowed, must not end the server.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  TRY_ASSIGN(const Options options, options_from_headers(arguments));

  // It listens before any weight is read, so that a taken port is found at once and /health can say "loading".
  // It outlives the engine, so that --drain also bounds the engine's last writes.
  std::optional<server::Server> server;
  const auto listen = [&](const Model&, const Plan& plan) -> Status {
    if (server) return {};
    TRY_ASSIGN(server, server::Server::start(arguments.server, plan, stop_asked));
    announce_listening(arguments, plan, *server);
    return {};
  };
  TRY_ASSIGN(LoadedModel loaded, load(arguments, options, listen));
  server->log(hints(arguments, loaded.engine.plan(), url_of(arguments.server.host, server->port())));
  drain_on_signals();
  return server->run(loaded.model, loaded.engine,
                     {.model_name = short_name(arguments.model),
                      .sampling = arguments.sampling.over(loaded.model.default_sampling()),
                      .seeded = arguments.sampling.seed.has_value(),
                      .heap_in_use = heap_in_use});
}

}  // namespace plimsoll::cli
