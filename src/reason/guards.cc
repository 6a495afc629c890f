#include "reason/guards.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/rounding.h"
#include "base/search.h"
#include "plimsoll/settings.h"
#include "reason/problem.h"
#include "reason/rounds.h"

namespace plimsoll {
namespace {

using Estimate = FunctionRef<Bytes(uint32_t width)>;

// Shorter chunks and tails that come to at most `context` tokens; empty if there are none.
std::string shorter_settings(const Problem& problem, uint64_t context) {
  const ReasonContext need = problem.context();
  const uint64_t subsample = *problem.settings().subsample;
  const uint64_t room = context - std::min(context, need.prompt + need.wording);
  if (room <= subsample) return "";
  const uint64_t tail = std::clamp<uint64_t>(room / (subsample + 2), 1, *problem.settings().tail_tokens);
  return fmt::format("{} {} {} {}", name_of(Setting::kReasonChunkTokens), std::min(need.chunk, room - subsample * tail),
                     name_of(Setting::kReasonTailTokens), tail);
}

std::string narrower_settings() {
  return fmt::format("lower {} or {}, or leave out {}", name_of(Setting::kReasonParallel),
                     name_of(Setting::kReasonChunkTokens), name_of(Setting::kReasonAutoSerial));
}

Status check_context(const Problem& problem, uint32_t context, uint32_t models_context) {
  const ReasonContext need = problem.context();
  if (need.total() <= context) return {};
  const std::string shorter = shorter_settings(problem, context);
  std::string remedy =
      shorter.empty() ? "Shorten the problem"
                      : fmt::format("Lower {}, {} or {}: {} would fit", name_of(Setting::kReasonChunkTokens),
                                    name_of(Setting::kReasonTailTokens), name_of(Setting::kReasonSubsample), shorter);
  if (need.total() <= models_context) remedy += fmt::format(". Or use {} {}", name_of(Setting::kContext), need.total());
  return does_not_fit(
      "a trace needs {} tokens: prompt {} + subsample {} x tail {} + chunk {} + template {}, and the context is {}. {}",
      need.total(), need.prompt, *problem.settings().subsample, *problem.settings().tail_tokens, need.chunk,
      need.wording, context, remedy);
}

Bytes threshold_of(Bytes limit, double fraction) {
  return fraction == 1 ? limit : Bytes(static_cast<uint64_t>(static_cast<double>(limit.count()) * fraction));
}

// The least limit whose threshold is `estimate` or more.
Bytes limit_for(Bytes estimate, double fraction) {
  constexpr double kLargestExact = 0x1p52;
  const double near = static_cast<double>(estimate.count()) / fraction;
  if (near > kLargestExact) return Bytes::max();
  Bytes limit = Bytes(static_cast<uint64_t>(near)) - Bytes(2);
  while (threshold_of(limit, fraction) < estimate) limit += Bytes(1);
  return limit;
}

MemoryDecision decide(const ReasonSettings& settings, Bytes limit, uint32_t most_width, Estimate estimate) {
  MemoryDecision decision{.limit = limit, .threshold = threshold_of(limit, settings.memory_fraction)};
  const uint32_t widest =
      largest_that(most_width, [&](uint32_t width) { return estimate(width) <= decision.threshold; });
  decision.fits = settings.auto_serial ? widest > 0 : widest == *settings.width;
  decision.width = settings.auto_serial ? std::max(widest, 1U) : *settings.width;
  decision.serial = decision.width < settings.parallel;
  decision.estimate = estimate(decision.width);
  return decision;
}

// `affordable_context` is what the threshold allows one trace.
Error too_little_memory(const Problem& problem, const MemoryDecision& decision, bool one_fits,
                        uint32_t affordable_context) {
  const double fraction = problem.settings().memory_fraction;
  std::string bound = fmt::format("the limit is {} ({} bytes)", decision.limit, decision.limit.count());
  if (fraction < 1)
    bound += fmt::format(", of which {} leaves {} bytes", name_of(Setting::kReasonMemoryFraction),
                         decision.threshold.count());
  std::string remedy = fmt::format("{} {}MiB would fit", name_of(Setting::kMemory),
                                   divide_up(limit_for(decision.estimate, fraction).count(), MiB(1).count()));
  const std::string shorter = shorter_settings(problem, affordable_context);
  if (one_fits) {
    remedy += fmt::format("; or {} to run fewer at once", narrower_settings());
  } else if (!shorter.empty() && affordable_context < problem.context().total()) {
    remedy += fmt::format("; within this limit, try {}", shorter);
  }
  const std::string what =
      decision.width == 1 ? "even one trace needs" : fmt::format("{} traces at once need", decision.width);
  return does_not_fit("too little memory: with {} tokens each, {} {} ({} bytes), and {}. {}", problem.context().total(),
                      what, decision.estimate, decision.estimate.count(), bound, remedy);
}

// The smallest form of the workload, whatever the limit. Its refusal means nothing.
Result<Plan> floor_plan(const Problem& problem, Options options, uint32_t width) {
  options.memory = Bytes();
  options.parallel = width;
  return make_plan(problem.parts().model, options);
}

}  // namespace

Result<ReasonPlan> plan_reasoning(const Problem& problem, const Options& options) {
  const Model& model = problem.parts().model;
  const ReasonSettings& settings = problem.settings();
  const uint32_t models_context = longest_context(model, options);
  const uint32_t context = std::min(options.context.value_or(models_context), models_context);
  if (context == 0) return bad_usage("{} must be at least 1", name_of(Setting::kContext));
  Options wanted = options;
  wanted.parallel = 1;
  wanted.context = static_cast<uint32_t>(std::min<uint64_t>(problem.context().total(), context));
  wanted.host_heap += heap_bytes(problem) + Rounds::heap_bytes(problem);
  TRY_ASSIGN(const Plan alone, make_plan(model, wanted));

  const auto least = [&](uint32_t width, Bytes Plan::* for_one) {
    const Result<Plan> floor = floor_plan(problem, wanted, width);
    return floor.ok() && !floor->planned.overflowed() ? (*floor).*for_one + (floor->pool_for_all - floor->pool)
                                                      : Bytes::max();
  };
  // More traces at once must not be what sends dense weights to the disk.
  const bool keeps_dense = least(settings.auto_serial ? 1 : *settings.width, &Plan::full_dense_memory) <=
                           threshold_of(alone.limit, settings.memory_fraction);
  MemoryDecision decision = decide(settings, alone.limit, *settings.width, [&](uint32_t width) {
    return least(width, keeps_dense ? &Plan::full_dense_memory : &Plan::min_memory);
  });
  const Bytes one_trace = least(1, &Plan::min_memory);
  wanted.memory = decision.threshold;
  wanted.parallel = decision.width;
  TRY_ASSIGN(Plan plan, make_plan(model, wanted));
  plan.limit = decision.limit;
  plan.min_memory = limit_for(one_trace, settings.memory_fraction);
  if (!decision.fits) {
    plan.refusal = too_little_memory(problem, decision, one_trace <= decision.threshold, plan.max_context);
  }
  if (const Status room = check_context(problem, context, models_context); !room.ok()) plan.refusal = room.error();
  return ReasonPlan{std::move(plan), decision};
}

Result<MemoryDecision> guard_loaded(const Plan& plan, const Problem& problem) {
  ReasonSettings settings = problem.settings();
  TRY(check_context(problem, *plan.options.context, longest_context(problem.parts().model, plan.options)));
  Options options = plan.options;
  options.context = static_cast<uint32_t>(problem.context().total());
  options.draft = plan.drafts;
  const auto estimate = [&](uint32_t width) {
    const Result<Plan> floor = floor_plan(problem, options, width);
    if (!floor.ok()) return Bytes::max();
    // Only a pool that holds dense weights needs their working set.
    const Bytes unneeded = plan.pools_dense ? Bytes() : floor->dense_working_set;
    return plan.planned - plan.pool + floor->pool_for_all - unneeded;
  };
  settings.memory_fraction = 1;  // the engine has its memory already
  const MemoryDecision decision =
      decide(settings, plan.planned, std::min(*settings.width, plan.options.parallel), estimate);
  if (decision.fits) return decision;
  return does_not_fit(
      "{} traces of {} tokens cannot run at once in an engine that was planned for {} at once in {}; {}",
      decision.width, problem.context().total(), plan.options.parallel, plan.planned, narrower_settings());
}

}  // namespace plimsoll
