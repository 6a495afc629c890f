#include "cli/reasoning.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "base/search.h"
#include "cli/loading.h"
#include "cli/prompt.h"

namespace plimsoll::cli {

namespace {

Result<PlannedProblem> plan_with(const Model& model, const Arguments& arguments, const std::string& text,
                                 uint32_t chunk_tokens) {
  ReasonSettings settings = *arguments.reason;
  settings.chunk_tokens = chunk_tokens;
  Result<Problem> problem = cancelled();
  TRY(before_loading(model, arguments.options, [&]() -> Status {
    std::vector<Message> messages;
    if (arguments.system) messages.push_back({"system", *arguments.system});
    messages.push_back({"user", text});
    problem = Problem::prepare(model, messages, settings);
    return {};
  }));
  TRY(problem);
  TRY_ASSIGN(ReasonPlan planned, plan_reasoning(*problem, process_options(arguments.options)));
  return PlannedProblem{*std::move(problem), std::move(planned)};
}

}  // namespace

Result<PlannedProblem> plan_given_problem(const Model& model, const Arguments& arguments,
                                          std::optional<std::string>& text) {
  constexpr uint32_t kStep = 64;  // a shorter trace would hold no reasoning
  TRY(before_loading(model, arguments.options, [&]() -> Status {
    if (!text) {
      TRY_ASSIGN(text, read_prompt(arguments));
    }
    return {};
  }));
  const uint32_t usual = arguments.reason->chunk_tokens;
  TRY_ASSIGN(PlannedProblem first, plan_with(model, arguments, *text, usual));
  if (first.planned.plan.fits() || !arguments.fits_chunk) return first;

  const uint32_t too_short =
      (arguments.reason->tail_tokens.value_or(1) - 1) / kStep;  // for the tail that was asked for
  const uint32_t steps = largest_that(usual / kStep - too_short, [&](uint32_t more) {
    const Result<PlannedProblem> tried = plan_with(model, arguments, *text, (too_short + more) * kStep);
    return tried.ok() && tried->planned.plan.fits();
  });
  if (steps == 0) return first;
  TRY_ASSIGN(PlannedProblem fitted, plan_with(model, arguments, *text, (too_short + steps) * kStep));
  TRY_ASSIGN(const PlannedProblem longer, plan_with(model, arguments, *text, (too_short + steps + 1) * kStep));
  const bool lacks_context = longer.problem.context().total() > *longer.planned.plan.options.context;
  fitted.planned.plan.warnings.push_back(
      fmt::format("a trace is at most {} tokens, since the usual {} do not fit the {}; --chunk-tokens sets the length",
                  fitted.problem.settings().chunk_tokens, usual, lacks_context ? "context" : "memory"));
  return fitted;
}

void write_guards(JsonWriter& json, const Problem& problem, const MemoryDecision& memory) {
  const ReasonSettings& settings = problem.settings();
  const ReasonContext context = problem.context();
  json.object()
      .field("rounds", settings.rounds)
      .field("parallel", settings.parallel)
      .field("subsample", *settings.subsample)
      .field("chunk_tokens", settings.chunk_tokens)
      .field("tail_tokens", *settings.tail_tokens)
      .field("prompt_tokens", context.prompt)
      .field("template_tokens", context.wording)
      .field("context_tokens", context.total())
      .field("fits", memory.fits)
      .field("width", memory.width)
      .field("serial", memory.serial)
      .field("estimate_bytes", memory.estimate)
      .field("limit_bytes", memory.limit)
      .field("threshold_bytes", memory.threshold)
      .end();
}

std::string describe_rounds(const Problem& problem, const MemoryDecision& memory) {
  const ReasonSettings& settings = problem.settings();
  const auto counted = [](uint32_t count, const char* noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
  };
  return fmt::format("{} of {}, {} at a time{}", counted(settings.rounds, "round"), counted(settings.parallel, "trace"),
                     memory.width, memory.fits && memory.width < *settings.width ? ", as memory allows no more" : "");
}

}  // namespace plimsoll::cli
