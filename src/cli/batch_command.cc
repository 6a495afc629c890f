#include <fmt/format.h>

#include <csignal>
#include <filesystem>

#include "base/errors.h"
#include "base/machine.h"
#include "cli/commands.h"
#include "cli/hosting.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "cli/terminal.h"
#include "server/batch.h"

namespace plimsoll::cli {
namespace {

constexpr uint32_t kWidest = 128;

// A wider step shares more reads, but each place in it has reserves, and those cache no expert.
Result<Plan> plan_batch(const Model& model, Arguments arguments, const server::BatchSurvey& survey) {
  Options& options = arguments.options;
  options.host_heap += survey.heap;
  const auto plan_now = [&]() -> Result<Plan> {
    TRY_ASSIGN(const Options served, server_options(model, arguments));
    return plan_process(model, served);
  };
  TRY_ASSIGN(Plan narrow, plan_now());
  options.memory = narrow.limit;
  if (!options.context) options.context = std::min(*narrow.options.context, survey.context.value_or(UINT32_MAX));
  TRY_ASSIGN(narrow, plan_now());
  for (uint64_t width = std::min<uint64_t>(kWidest, survey.requests); arguments.chooses_width && width > 1;
       width /= 2) {
    options.parallel = static_cast<uint32_t>(width);
    TRY_ASSIGN(Plan wide, plan_now());
    const bool keeps_dense = wide.dense_memory <= wide.limit || narrow.dense_memory > narrow.limit;
    if (wide.fits() && keeps_dense && (wide.min_memory - narrow.min_memory) * 8 <= wide.limit) return wide;
  }
  return narrow;
}

void report(const Arguments& arguments, const std::string& output, const server::BatchProgress& progress,
            const Plan& plan, double seconds) {
  const double speed = static_cast<double>(progress.reply_tokens) / seconds;
  if (progress.foreign > 0)
    warn(fmt::format("{} results in {} are for another model, or for lines that have changed", progress.foreign,
                     output));
  tell(fmt::format(
      "{} answered, {} failed, {} done before | {} at once | {} tokens, {:.1f} tok/s | peak {} of limit {}\n",
      progress.answered, progress.failed, progress.earlier, plan.options.parallel, progress.reply_tokens, speed,
      peak_resident_bytes(), plan.limit));
  if (!arguments.json) return fmt::print("{}\n", output);
  print_object([&](JsonWriter& json) {
    json.field("output", output).field("answered", progress.answered).field("failed", progress.failed);
    json.field("done_before", progress.earlier).field("parallel", plan.options.parallel);
    json.field("reply_tokens", progress.reply_tokens).field("seconds", seconds);
    json.field("planned_bytes", plan.planned).field("peak_bytes", peak_resident_bytes());
  });
}

}  // namespace

Status batch_command(const Arguments& arguments) {
  std::signal(SIGXFSZ, SIG_IGN);
  const server::BatchFiles files{
      arguments.batch_file,
      arguments.output.value_or(std::filesystem::path(arguments.batch_file).replace_extension(".results.jsonl"))};
  TRY_ASSIGN(const server::BatchSurvey survey, server::survey_batch(files));
  std::optional<Model> opened;
  Plan plan;
  {
    TRY_ASSIGN(const PlannedModel planned,
               fetch_planned(arguments, [&](const Model& model) { return plan_batch(model, arguments, survey); }));
    opened = planned.model;
    plan = planned.plan;
  }
  TRY(validate(arguments.sampling.over(opened->default_sampling())));
  server::Host host = make_host(arguments, opened);
  Stopwatch stopwatch;
  host.warn = warn;
  host.on_ready = [&](const server::ServedModel&) { stopwatch = {}; };
  ProgressLine line;
  const auto show = [&](const server::BatchProgress& now) {
    line.show(fmt::format("{} of {} requests, {} failed", now.done(), survey.requests, now.failed), now.done(),
              survey.requests);
  };
  server::ServerPlan served = server::plan_for_one(model_file({arguments.model_name, arguments.model}), *opened, plan);
  stop_on_signals();
  TRY_ASSIGN(const server::BatchProgress progress,
             server::run_batch(files, std::move(served), std::move(host), stop_asked(), show));
  line.clear();
  report(arguments, files.output, progress, plan, stopwatch.seconds());
  if (progress.done() >= survey.requests) return {};
  return failed("{} of {} requests are not done; run the same command again to go on",
                survey.requests - progress.done(), survey.requests);
}

}  // namespace plimsoll::cli
