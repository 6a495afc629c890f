#include "cli/arguments.h"

#include <CLI/CLI.hpp>

#include <functional>
#include <utility>

#include "base/duration.h"
#include "base/errors.h"
#include "base/machine.h"
#include "cli/commands.h"
#include "cli/flag_values.h"
#include "cli/prompt.h"
#include "cli/suggestion.h"
#include "cli/terminal.h"

namespace plimsoll::cli {
namespace {

constexpr uint32_t kServerParallel = 4;
constexpr double kUnloadSeconds = 300;  // where there are several models

// Each one that is left out is the preset's.
struct ReasonFlags {
  std::optional<std::string> preset;
  std::optional<uint32_t> rounds, subsample, chunk_tokens, tail_tokens, width;
  std::optional<double> memory_fraction;
  bool no_auto_serial = false;

  bool any() const {
    return preset || rounds || subsample || chunk_tokens || tail_tokens || width || memory_fraction || no_auto_serial;
  }
};

class Parser {
 public:
  Parser();
  Result<std::optional<Arguments>> parse(int count, char** words);

 private:
  struct GivenSize {
    std::string flag, text;
    std::function<void(Bytes)> store;
  };

  CLI::App* add_command(const char* name, Status (*command)(const Arguments&), const char* summary,
                        std::initializer_list<const char*> examples);
  void add_memory_flags(CLI::App* command);
  void add_sampling_flags(CLI::App* command);
  void add_prompt_flags(CLI::App* command);
  void add_template_flag(CLI::App* command);
  void add_reply_flags(CLI::App* command);
  void add_reason_flags(CLI::App* command);
  void add_server_flags(CLI::App* command);
  void add_cluster_flags(CLI::App* command);
  void add_library_commands();
  void add_answer_flags(CLI::App* command);
  Error explain(const CLI::ParseError& error, std::span<char*> words);
  Status resolve_models(const CLI::App& command);
  Status resolve_sizes();
  Status resolve_reason_flags(const CLI::App& command);

  // Percentages depend on --machine-memory, so sizes are read once all flags are known.
  template <class Target>
  CLI::Option* add_size(CLI::App* command, const char* flag, Target& target, const char* help) {
    const auto keep = [this, flag, &target](const std::string& text) {
      sizes_.push_back({flag, text, [&target](Bytes size) { target = size; }});
    };
    return command->add_option_function<std::string>(flag, keep, help)->type_name("SIZE");
  }

  CLI::App app_{"Runs language models inside a memory limit that it never crosses.", "plimsoll"};
  Arguments arguments_;
  std::vector<std::string> models_;
  ReasonFlags reason_;
  std::vector<GivenSize> sizes_;
};

Parser::Parser() {
  Arguments& a = arguments_;
  app_.require_subcommand(1);
  app_.set_version_flag("--version", "plimsoll " PLIMSOLL_VERSION);
  app_.footer(
      "Examples:\n"
      "  plimsoll plan hf:Qwen/Qwen3-30B-A3B-GGUF --memory 6GiB\n"
      "  plimsoll run hf:HuggingFaceTB/SmolLM2-135M-Instruct \"Hello\"\n"
      "  plimsoll run --help\n\n"
      "Exit status: 0 done, 1 other failure, 2 bad usage, 3 does not fit, 4 unreadable or unsupported model.");
  app_.get_formatter()->enable_footer_formatting(false);
  app_.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);

  CLI::App* plan = add_command("plan", plan_command, "Itemise the memory that a model needs, from its headers alone",
                               {"model.gguf --memory 6GiB --context 8192", "model.gguf --memory 6GiB --probe",
                                "model.gguf --memory 12GiB --preset paper-16k"});
  add_memory_flags(plan);
  add_prompt_flags(plan);
  add_reply_flags(plan);
  add_reason_flags(plan);
  plan->add_flag("--probe", a.probe, "Measure this machine for a second, and predict the decode speed");
  plan->add_flag("--serve", a.serves, "Plan for `serve`, with its connections and buffers");
  add_size(plan, "--machine-memory", a.options.machine_memory, "Plan for a machine with this much memory");
  add_cluster_flags(plan);

  CLI::App* run = add_command("run", run_command, "Answer a prompt; with none on a terminal, chat",
                              {"hf:HuggingFaceTB/SmolLM2-135M-Instruct --memory 512MiB \"What is a Plimsoll line?\"",
                               "model.gguf --prompt-file notes.txt --system \"Summarise this.\" --json"});
  add_memory_flags(run);
  add_prompt_flags(run);
  add_reply_flags(run);
  add_sampling_flags(run);
  run->add_option("--stop", a.stop, "End the answer before this text; may be repeated")
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  run->add_flag("--ignore-eos", a.ignore_eos, "Go on past the end of the model's turn");
  add_answer_flags(run);

  CLI::App* reason =
      add_command("reason", reason_command, "Solve a problem by rounds of sampled traces (Markovian RSA)",
                  {R"(model.gguf --preset paper-16k "How many primes are below 500? Put the answer in \boxed{}.")",
                   "model.gguf --memory 6GiB --rounds 3 --parallel 8 --chunk-tokens 2048 --prompt-file problem.txt"});
  add_prompt_flags(reason);
  add_reason_flags(reason);
  add_memory_flags(reason);
  reason->get_option("--parallel")->description("Traces in a round (2)");
  reason->get_option("--context")->description("Refuse if a trace needs more tokens than this (the model's own)");
  add_sampling_flags(reason);
  reason->add_flag("--ignore-eos", a.ignore_eos, "Run every trace to --chunk-tokens");

  CLI::App* serve =
      add_command("serve", serve_command, "Serve the APIs of OpenAI, Anthropic and Ollama, and a chat page",
                  {"model.gguf --memory 6GiB --port 8080", "model.gguf all-MiniLM-L6-v2 --unload-after 10m",
                   "--host 0.0.0.0 --api-key KEY"});
  serve->get_option("MODEL")->required(false)->expected(0, -1)->allow_extra_args()->description(
      "One or more; with none, all that `list` shows");
  add_server_flags(serve);
  add_template_flag(serve);
  add_memory_flags(serve);
  add_sampling_flags(serve);

  CLI::App* batch = add_command("batch", batch_command, "Answer a file of requests in OpenAI's batch format",
                                {"model.gguf requests.jsonl --memory 6GiB --output results.jsonl"});
  batch->add_option("FILE", a.batch_file, "One request on each line")
      ->required()
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
  batch
      ->add_option("--output", a.output, "Add the results to this file, and resume from it (FILE's name with .results)")
      ->type_name("FILE");
  add_template_flag(batch);
  add_memory_flags(batch);
  batch->get_option("--parallel")->description("The most requests at once (as many as fit well, up to 128)");
  add_sampling_flags(batch);

  CLI::App* bench = add_command(
      "bench", bench_command, "Measure prefill and decode on seeded random tokens",
      {"model.gguf --memory 6GiB --prompt-tokens 512 --decode-tokens 64", "model.gguf --depth 4096 --profile"});
  add_memory_flags(bench);
  add_number<uint32_t>(bench, "--prompt-tokens", a.prompt_tokens, "Tokens to prefill (512)");
  add_number<uint32_t>(bench, "--decode-tokens", a.decode_tokens, "Tokens to decode one by one (64)");
  add_number<uint32_t>(bench, "--depth", a.depth, "Tokens already in the context for both (0)");
  add_number<uint64_t>(bench, "--seed", a.sampling.seed, "Seed of the tokens (0)");
  bench->add_flag("--profile", a.profile, "Split the time into disk wait, experts, attention and dense products");
  bench->add_option("--instruction-set", a.instruction_set, "Use this one, such as AVX2, and not the best");

  CLI::App* tokenize = add_command("tokenize", tokenize_command, "Print the token ids of a text",
                                   {"model.gguf --prompt-file notes.txt"});
  tokenize->add_option("--prompt-file", a.prompt_file, "The text; - is standard input")
      ->required()
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw);

  CLI::App* perplexity = add_command("perplexity", perplexity_command, "Measure how well the model predicts a text",
                                     {"model.gguf --prompt-file book.txt --context 2048"});
  add_memory_flags(perplexity);
  perplexity->add_option("--prompt-file", a.prompt_file, "The text; - is standard input")
      ->required()
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw);

  add_library_commands();
  CLI::App* devices = add_command("devices", devices_command, "List the GPUs", {"--json"});
  devices->remove_option(devices->get_option("MODEL"));
}

void Parser::add_cluster_flags(CLI::App* command) {
  CLI::Option* machines = add_number<uint32_t>(command, "--machines", arguments_.machines,
                                               "Predict a cluster of so many machines like this one");
  const auto set_link = [this](const std::string& text) { arguments_.link_bits = link_bits_in(text); };
  command->add_option_function<std::string>("--link", set_link, "Their network, in bits a second (1Gb)")
      ->type_name("SPEED")
      ->needs(machines);
  add_size(command, "--disk", arguments_.disk_speed, "What each disk reads in a second (as measured here, or 3GB)")
      ->needs(machines);
}

void Parser::add_library_commands() {
  add_command("pull", pull_command, "Download a model, and print where it is", {"Qwen/Qwen3-30B-A3B-GGUF:Q4_K_M"});
  CLI::App* list =
      add_command("list", list_command, "List the models on this machine, and whether they fit", {"--memory 8GiB"});
  list->remove_option(list->get_option("MODEL"));
  CLI::App* show = add_command("show", show_command, "Describe a model", {"SmolLM2-135M-Instruct"});
  for (CLI::App* command : {list, show})
    add_size(command, "--memory", arguments_.options.memory, "Judge by this limit (90% of what is free)");
  add_command("rm", rm_command, "Delete a downloaded model", {"Qwen3-30B-A3B-GGUF:Q4_K_M"})
      ->get_option("MODEL")
      ->description("Its name, as `list` shows it");
}

void Parser::add_answer_flags(CLI::App* command) {
  const auto set_thinking = [this](const std::string& word) {
    if (!set_thinking_to(word, arguments_))
      throw CLI::ValidationError("--think", "'" + word + "' is not " + kThinkingWords);
  };
  CLI::Option* think =
      command->add_flag("--think{on},--no-think{off}", "Think first, or not; --think=high gives an effort")
          ->each(set_thinking);
  const auto set_schema = [this](const std::string& given) {
    const Result<std::string> text = given.starts_with('{') ? Result<std::string>(given) : read_lines(given);
    if (!text.ok()) throw CLI::ValidationError("--schema", text.error().message);
    arguments_.schema = *text;
  };
  command
      ->add_option_function<std::string>("--schema", set_schema,
                                         "Keep the answer to this JSON schema, or the one in this file")
      ->type_name("JSON|FILE");
  command->get_option("--raw")->excludes(think);
  command->add_flag("--quiet,-q", arguments_.quiet, "Show no progress and no statistics");
}

CLI::App* Parser::add_command(const char* name, Status (*command)(const Arguments&), const char* summary,
                              std::initializer_list<const char*> examples) {
  CLI::App* app = app_.add_subcommand(name, summary);
  std::string footer = "Examples:";
  for (const char* example : examples) footer.append("\n  plimsoll ").append(name).append(" ").append(example);
  app->footer(footer);
  app->callback([this, command] { arguments_.command = command; });
  app->add_option("MODEL", models_, "A GGUF file, a model folder, a name from `list`, or OWNER/NAME[:QUANT] on the hub")
      ->required()
      ->expected(1)
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
  app->add_flag("--json", arguments_.json, "Print one JSON object");
  return app;
}

void Parser::add_memory_flags(CLI::App* command) {
  Options& o = arguments_.options;
  add_size(command, "--memory", o.memory, "The limit, such as 6GiB, 6.5GB or 80% (90% of what is free)");
  add_number<uint32_t>(command, "--context", o.context, "Tokens per sequence (the longest that fits, up to 32768)");
  add_number<uint32_t>(command, "--parallel", o.parallel, "The most sequences at once (1; 4 for serve)");
  add_number<uint32_t>(command, "--chunk", o.chunk, "The most prompt tokens in one step");
  add_number<uint32_t>(command, "--threads", o.threads, "Compute threads (the performance cores allowed)");
  const auto set_kv_types = [&o](const std::string& names) {
    const size_t comma = names.find(',');
    o.kv_types = {kv_type_named(names.substr(0, comma)), kv_type_named(names.substr(comma + 1))};
  };
  command->add_option_function<std::string>("--kv-type", set_kv_types, "How the context is stored: f16, f32 or q8_0")
      ->type_name("KEYS[,VALUES]");
  command->add_flag("--dense-attention", o.dense_attention,
                    "Without indexer weights, attend to every token past index_topk");
  command->add_option("--gpu", o.gpu, "Use this GPU from `plimsoll devices` (none; with --gpu-memory, the best)")
      ->type_name("NAME|INDEX");
  add_size(command, "--gpu-memory", o.gpu_memory,
           "The GPU's limit (90% of what it has free; if integrated, half of --memory)");
  command->add_option("--cache-dir", o.cache_dir, "Keep computed prefixes in this folder too")->type_name("DIR");
  add_size(command, "--cache-dir-size", o.cache_dir_size, "Bound that folder (as it was last bound, or 16GiB)");
  add_size(command, "--max-buffer", o.max_buffer, "Bound every working buffer");
  add_size(command, "--expert-cache", o.expert_cache, "Cap the expert cache");
  add_number<uint32_t>(command, "--pin-experts", o.pinned_experts, "Never evict this many of the most used experts");
  add_number<uint32_t>(command, "--draft", o.draft, "Tokens to guess ahead; 0 for none (as many as pay)");
  add_size(command, "--reserve", o.reserve, "Leave this much of the limit unused");
  add_size(command, "--prefix-cache", o.prefix_cache, "Bound the cache of computed prefixes (a quarter of the pool)");
  add_number<uint32_t>(command, "--prefix-entries", o.prefix_entries, "Bound its number of snapshots (64)");
}

void Parser::add_prompt_flags(CLI::App* command) {
  command->add_option("PROMPT", arguments_.prompt, "The prompt, in quotes; piped input goes before it")
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
  command->add_option("--prompt-file", arguments_.prompt_file, "Put this file before the prompt; - is standard input")
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
  add_template_flag(command);
  command->add_option("--system", arguments_.system, "The system message");
}

void Parser::add_template_flag(CLI::App* command) {
  command
      ->add_option("--chat-template", arguments_.opening.chat_template,
                   "Use this Jinja template, and not the model's own")
      ->type_name("FILE");
}

void Parser::add_reply_flags(CLI::App* command) {
  command->add_flag("--raw", arguments_.raw, "Continue the text as it is, control tokens included")
      ->excludes("--system", "--chat-template");
  add_number<uint32_t>(command, "--max-tokens", arguments_.max_tokens, "The longest reply (what the context leaves)");
}

void Parser::add_reason_flags(CLI::App* command) {
  ReasonFlags& r = reason_;
  for (CLI::Option* flag :
       {command->add_option("--preset", r.preset, "default-16gb, paper-16k or paper-headline-40k")->type_name("NAME"),
        add_number<uint32_t>(command, "--rounds", r.rounds, "Rounds, counting the first, which sees no tails (2)"),
        add_number<uint32_t>(command, "--subsample", r.subsample,
                             "Tails that a trace sees (4, or all if there are fewer)"),
        add_number<uint32_t>(command, "--chunk-tokens", r.chunk_tokens,
                             "The longest trace (16384, or as much as fits)"),
        add_number<uint32_t>(command, "--tail-tokens", r.tail_tokens,
                             "What is kept of a trace (4096, or half the chunk)"),
        add_number<uint32_t>(command, "--width", r.width, "The most traces at once (all of a round)"),
        add_number<double>(command, "--memory-fraction", r.memory_fraction, "Keep within this share of the limit (1)"),
        command->add_flag("--no-auto-serial", r.no_auto_serial,
                          "Refuse where memory would run fewer traces at once")}) {
    flag->group("REASONING");
  }
}

void Parser::add_sampling_flags(CLI::App* command) {
  SamplingFlags& s = arguments_.sampling;
  add_number<float>(command, "--temperature", s.temperature, "0 always takes the likeliest token");
  add_number<uint32_t>(command, "--top-k", s.top_k, "Keep this many of the likeliest tokens; 0 keeps all");
  add_number<float>(command, "--top-p", s.top_p, "Keep the fewest tokens that reach this probability");
  add_number<float>(command, "--min-p", s.min_p, "Keep tokens at least this fraction as likely as the likeliest");
  add_number<float>(command, "--repeat-penalty", s.repeat_penalty, "Above 1, discourage tokens already seen");
  add_number<float>(command, "--presence-penalty", s.presence_penalty, "Subtract once from tokens in the reply");
  add_number<float>(command, "--frequency-penalty", s.frequency_penalty,
                    "Subtract for each time a token is in the reply");
  add_number<uint64_t>(command, "--seed", s.seed,
                       "The same seed gives the same reply (0; for serve, a new one each time)");
}

void Parser::add_server_flags(CLI::App* command) {
  server::Settings& s = arguments_.server;
  command->add_option("--host", s.host, "The address to listen on (127.0.0.1)");
  add_number<uint16_t>(command, "--port", s.port, "The port; 0 takes any free one (8080)");
  command->add_option("--api-key", s.api_key, "Require this key from clients")->envname("PLIMSOLL_API_KEY");
  for (CLI::Option* list :
       {command->add_option("--allow-host", s.allowed_hosts, "Answer to this host name too; may be repeated"),
        command->add_option("--allow-origin", s.allowed_origins, "Let pages from this origin call; may be repeated")}) {
    list->allow_extra_args(false)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
  add_number<double>(command, "--keep-alive", s.keep_alive_seconds, "Seconds between events of a waiting stream (10)");
  add_number<double>(command, "--drain", s.drain_seconds, "Seconds that requests get to finish after SIGTERM (30)");
  const auto set_unload = [&s](const std::string& text) {
    s.unload_seconds = parse_duration(text);
    if (text != "never" && !(s.unload_seconds >= 0))
      throw CLI::ValidationError("--unload-after", "'" + text + "' is not a time such as 90, 10m or never");
  };
  command
      ->add_option_function<std::string>("--unload-after", set_unload,
                                         "Unload a model that has been idle so long (5m; never if it is the only one)")
      ->type_name("TIME");
}

Status Parser::resolve_sizes() {
  if (sizes_.empty()) return {};
  TRY_ASSIGN(const MachineLimits machine, read_machine_limits());
  std::ranges::stable_partition(sizes_, [](const GivenSize& size) { return size.flag == "--machine-memory"; });
  for (const GivenSize& given : sizes_) {
    if (given.flag == "--gpu-memory" && given.text.ends_with('%'))
      return bad_usage("--gpu-memory takes a size such as 8GiB; `plimsoll devices` shows what each GPU has");
    const Result<Bytes> size = parse_size(given.text, arguments_.options.machine_memory.value_or(machine.total));
    if (!size.ok()) return bad_usage("{}: {}", given.flag, size.error().message);
    given.store(*size);
  }
  return {};
}

Status Parser::resolve_reason_flags(const CLI::App& command) {
  if (command.get_name() != "reason" && !reason_.any()) return {};
  if (arguments_.serves || arguments_.raw || arguments_.max_tokens) {
    return bad_usage(
        "--serve, --raw and --max-tokens do not go with the flags of `reason`; leave out one or the other");
  }
  TRY_ASSIGN(const ReasonSettings preset, reason_.preset ? reason_preset(*reason_.preset) : ReasonSettings());
  const uint32_t parallel = std::exchange(arguments_.options.parallel, 1);
  arguments_.fits_chunk = !reason_.chunk_tokens && !reason_.preset;
  arguments_.reason = {.rounds = reason_.rounds.value_or(preset.rounds),
                       .parallel = command.count("--parallel") > 0 ? parallel : preset.parallel,
                       .subsample = reason_.subsample,
                       .chunk_tokens = reason_.chunk_tokens.value_or(preset.chunk_tokens),
                       .tail_tokens = reason_.tail_tokens,
                       .width = reason_.width,
                       .memory_fraction = reason_.memory_fraction.value_or(preset.memory_fraction),
                       .auto_serial = !reason_.no_auto_serial};
  return {};
}

Status Parser::resolve_models(const CLI::App& command) {
  std::vector<NamedModel> named;
  for (const std::string& typed : models_) {
    TRY_ASSIGN(NamedModel model,
               command.get_name() == "rm" ? NamedModel{typed, typed} : resolve_name(typed, {.warn = warn}));
    named.push_back(std::move(model));
  }
  if (named.size() == 1) {
    arguments_.model = named.front().source;
    arguments_.model_name = named.front().name;
  } else if (command.get_name() == "serve") {
    if (arguments_.options.gpu || arguments_.options.gpu_memory)
      return bad_usage("a GPU serves one model; name just one, or leave out --gpu and --gpu-memory");
    arguments_.served = std::move(named);
    if (command.count("--unload-after") == 0) arguments_.server.unload_seconds = kUnloadSeconds;
  }
  return {};
}

// A word that is not known explains most errors better than what it leads to.
Error Parser::explain(const CLI::ParseError& error, std::span<char*> words) {
  std::vector<std::string> known;
  for (const CLI::App* command : app_.get_subcommands({})) known.push_back(command->get_name());
  const std::string first = words[1];
  if (std::ranges::count(known, first) == 0) {
    const std::string hint = suggestion(first, known);
    return bad_usage("{} is not a command{}", first, hint.empty() ? "; see --help" : hint);
  }
  CLI::App* command = app_.get_subcommand(first);
  known.clear();
  for (const CLI::Option* option : command->get_options()) {
    for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  }
  for (const std::string& extra : command->remaining()) {
    const std::string flag = extra.substr(0, extra.find('=')),
                      hint = flag.starts_with("--") ? suggestion(flag, known) : "";
    if (!hint.empty()) return bad_usage("{} has no flag {}{}", first, flag, hint);
  }
  return bad_usage("{}; see --help", error.what());
}

Result<std::optional<Arguments>> Parser::parse(int count, char** words) {
  if (count < 2) {
    app_.exit(CLI::CallForHelp());
    return std::optional<Arguments>();
  }
  try {
    app_.parse(count, words);
  } catch (const CLI::Success& request) {
    app_.exit(request);
    return std::optional<Arguments>();
  } catch (const CLI::ParseError& error) {
    return explain(error, {words, static_cast<size_t>(count)});
  }
  if (arguments_.max_tokens == 0U) return bad_usage("--max-tokens must be at least 1");
  TRY(resolve_sizes());
  const CLI::App* command = app_.get_subcommands().front();
  TRY(resolve_reason_flags(*command));
  TRY(resolve_models(*command));
  arguments_.chooses_width = command->get_name() == "batch" && command->count("--parallel") == 0;
  arguments_.serves |= command->get_name() == "serve";
  if (arguments_.serves && command->count("--parallel") == 0) arguments_.options.parallel = kServerParallel;
  // These feed given tokens, so a draft layer would only take memory.
  if (command->get_name() == "bench" || command->get_name() == "perplexity")
    arguments_.options.draft = arguments_.options.draft.value_or(0);
  return std::optional(arguments_);
}

}  // namespace

Sampling SamplingFlags::over(Sampling defaults) const {
  return {.temperature = temperature.value_or(defaults.temperature),
          .top_k = top_k.value_or(defaults.top_k),
          .top_p = top_p.value_or(defaults.top_p),
          .min_p = min_p.value_or(defaults.min_p),
          .repeat_penalty = repeat_penalty.value_or(defaults.repeat_penalty),
          .presence_penalty = presence_penalty.value_or(defaults.presence_penalty),
          .frequency_penalty = frequency_penalty.value_or(defaults.frequency_penalty),
          .seed = seed.value_or(0),
          .repeat_window = defaults.repeat_window};
}

bool set_thinking_to(std::string_view word, Arguments& arguments) {
  constexpr auto kEfforts = std::to_array<std::string_view>({"minimal", "low", "medium", "high", "xhigh", "max"});
  const bool is_effort = std::ranges::count(kEfforts, word) > 0, is_off = word == "off" || word == "false";
  if (!is_effort && !is_off && word != "on" && word != "true") return false;
  arguments.thinking = !is_off;
  arguments.effort = is_effort ? word : "";
  return true;
}

Result<std::optional<Arguments>> parse_arguments(int count, char** words) { return Parser().parse(count, words); }

}  // namespace plimsoll::cli
