#include <fmt/format.h>

#include "base/errors.h"
#include "base/machine.h"
#include "cli/commands.h"
#include "cli/loading.h"
#include "cli/reasoning.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "reason/settings.h"

namespace plimsoll::cli {
namespace {

Sampling sampling_for(const Model& model, const Arguments& arguments) {
  return arguments.sampling.over(never_greedy(model.default_sampling()));
}

// A trace at a time, since all of their text together has no place in the plan.
void write_trace(JsonWriter& json, const Problem& problem, const Trace& trace) {
  const TraceText text = text_of(problem, trace);
  json.object().field("answer", trace.answer).list_of("tails", trace.tails);
  json.field("finish_reason", name_of(trace.finish));
  json.field("prompt_tokens", trace.prompt_tokens).field("cached_tokens", trace.cached_tokens);
  json.field("reasoning", text.reasoning).field("text", text.reply).list_of("tokens", trace.tokens).end();
}

void print_json(const Engine& engine, const Problem& problem, const MemoryDecision& memory,
                const ReasonResult& result) {
  JsonWriter json = json_printer();
  json.object().field("answer", result.answer).field("votes", result.votes).field("serial", memory.serial);
  json.field("cancelled", result.cancelled);
  write_guards(json.key("reason"), problem, memory);
  json.field("generated_tokens", result.tokens).list_of("round_seconds", result.round_seconds);
  json.key("aggregation");
  if (result.aggregation) {
    write_trace(json, problem, *result.aggregation);
  } else {
    json.value(nullptr);
  }
  json.field("expert_hit_rate", engine.statistics().expert_hit_rate()).field("read_bytes", engine.statistics().read);
  json.field("limit_bytes", memory.limit).field("planned_bytes", engine.plan().planned);
  json.field("peak_bytes", peak_resident_bytes());
  json.list("rounds");
  for (const std::vector<Trace>& round : result.rounds) {
    json.list();
    for (const Trace& trace : round) write_trace(json, problem, trace);
    json.end();
  }
  json.end_line();
}

void print_summary(const Problem& problem, const MemoryDecision& memory, const ReasonResult& result, double seconds) {
  std::string source = fmt::format("{} of {} traces agree", result.votes, problem.settings().parallel);
  if (result.votes == 0) source = result.cancelled ? "no majority yet" : "no majority, so aggregated once more";
  fmt::print(stderr, "{}{} | {} tokens, {:.1f} tok/s | peak {} of limit {}\n", result.cancelled ? "interrupted: " : "",
             source, result.tokens, static_cast<double>(result.tokens) / seconds, peak_resident_bytes(), memory.limit);
  if (result.answer.empty() && !result.cancelled) warn("the model did not reach an answer; raise --chunk-tokens");
}

std::string round_name(const Problem& problem, uint32_t round) {
  return round == problem.settings().rounds ? "final aggregation" : fmt::format("round {}", round);
}

Result<ReasonResult> reason_with_progress(Engine& engine, const Problem& problem, ReasonRequest request) {
  const InterruptGuard interrupt;
  ProgressLine line;
  request.keep_going = [&] { return !interrupt.fired(); };
  request.on_progress = [&](const ReasonProgress& now) {
    line.show(fmt::format("{}: {} of {} traces, {} tokens", round_name(problem, now.round), now.traces_done, now.traces,
                          now.round_tokens),
              now.round_tokens, uint64_t{now.traces} * problem.settings().chunk_tokens);
  };
  request.on_trace = [&](uint32_t round, uint32_t index, const Trace& trace) {
    line.clear();
    tell(fmt::format("{}, trace {}: {} tokens{}, {}\n", round_name(problem, round), index, trace.tokens.size(),
                     trace.finish == Finish::kLength ? " (at the limit)" : "",
                     trace.answer ? fmt::format("answer {:?}", *trace.answer) : "no answer"));
  };
  return reason(engine, problem, std::move(request));
}

}  // namespace

Status reason_command(const Arguments& arguments) {
  std::optional<std::string> text;
  std::optional<Problem> problem;
  MemoryDecision memory;
  const auto plan_for = [&](const Model& model) -> Result<Plan> {
    TRY(validate(sampling_for(model, arguments)));
    TRY_ASSIGN(PlannedProblem given, plan_given_problem(model, arguments, text));
    if (model.is_local()) problem = given.problem;  // it would keep remote headers alive
    memory = given.planned.memory;
    return std::move(given.planned.plan);
  };
  std::optional<InterruptGuard> until_saved;
  TRY_ASSIGN(LoadedModel loaded, load(arguments, plan_for));

  until_saved.emplace();
  const ReasonRequest request{sampling_for(loaded.model, arguments), arguments.ignore_eos};
  if (request.sampling.temperature == 0 || request.sampling.top_k == 1) {
    warn("without sampling, traces that see the same prompt are the same; raise --temperature or --top-k");
  }
  fmt::print(stderr, "{}\n", describe_rounds(*problem, memory));
  const Stopwatch stopwatch;
  TRY_ASSIGN(const ReasonResult result, reason_with_progress(loaded.engine, *problem, request));
  const double seconds = stopwatch.seconds();
  if (arguments.json) {
    print_json(loaded.engine, *problem, memory, result);
  } else if (!result.answer.empty()) {
    fmt::print("{}{}", result.answer, result.answer.ends_with('\n') ? "" : "\n");
  }
  std::fflush(stdout);
  print_summary(*problem, memory, result, seconds);
  loaded.engine.flush();
  return {};
}

}  // namespace plimsoll::cli
