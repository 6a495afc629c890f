#include "cli/loading.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "base/machine.h"
#include "cli/heap.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "plimsoll/hub.h"

namespace plimsoll::cli {
namespace {

// What malloc holds beyond the bytes that are counted, and what C libraries take from it.
constexpr Bytes kUncountedHeap = MiB(2);

}  // namespace

Result<Model> open_headers(const Arguments& arguments) {
  return plimsoll::open_headers(arguments.model, arguments.opening, {.warn = warn});
}

Result<std::string> download(const std::string& name, bool check_headers) {
  const InterruptGuard interrupt;
  const bool quiet = hub_progress_is_disabled();
  ProgressLine line;
  const auto progress = [&](std::string_view, Bytes done, Bytes total) {
    if (!quiet) line.show(fmt::format("Downloading {}", total), done.count(), total.count());
    return true;
  };
  const auto warn_below = [&](const std::string& message) {
    line.clear();
    warn(message);
  };
  return pull(name, progress, {warn_below, [&] { return interrupt.fired(); }, check_headers});
}

Options process_options(Options options) {
  static const Bytes code = mapped_code_bytes();  // before a GPU's driver comes, which has a line of its own
  options.host_items.insert(options.host_items.begin(), {"program and libraries", code + kUncountedHeap});
  return options;
}

Result<Plan> plan_process(const Model& model, Options options) {
  return make_plan(model, process_options(std::move(options)));
}

Status before_loading(const Plan& plan, FunctionRef<Status()> work) {
  limit_heap(plan.heap + plan.pool + (plan.limit - plan.planned));
  Status status;
  try {
    status = work();
  } catch (const std::bad_alloc&) {
    status = out_of_heap();
  }
  limit_heap(Bytes::max());
  return status;
}

Status before_loading(const Model& model, const Options& options, FunctionRef<Status()> work) {
  TRY_ASSIGN(const Plan plan, plan_process(model, options));
  return before_loading(plan, work);
}

Result<LoadedModel> load(const Arguments& arguments, const Options& options,
                         FunctionRef<Status(const Model&, const Plan&)> guard) {
  return load(arguments, [&](const Model& model) -> Result<Plan> {
    TRY_ASSIGN(Plan plan, plan_process(model, options));
    const Status allowed = plan.fits() ? before_loading(plan, [&] { return guard(model, plan); }) : Status();
    if (allowed.ok()) return plan;
    for (const std::string& warning : plan.warnings) warn(warning);  // one may say why the context is short
    return allowed.error();
  });
}

Result<PlannedModel> fetch_planned(const Arguments& arguments, FunctionRef<Result<Plan>(const Model&)> plan_for) {
  const auto fitting_plan = [&](const Model& model) {
    Result<Plan> plan = plan_for(model);
    return plan.ok() && plan->refusal ? *plan->refusal : plan;
  };
  Result<Model> model = open_headers(arguments);
  TRY(model);
  if (!model->is_local()) {
    TRY(fitting_plan(*model));
    model = cancelled();  // frees the remote headers before the local ones are read
    TRY_ASSIGN(const std::string path, download(arguments.model, false));
    model = Model::open(path, arguments.opening);
    TRY(model);
  }
  TRY_ASSIGN(const Plan plan, fitting_plan(*model));
  for (const std::string& warning : plan.warnings) warn(warning);
  return PlannedModel{*model, plan};
}

Result<LoadedModel> load(const Arguments& arguments, FunctionRef<Result<Plan>(const Model&)> plan_for) {
  TRY_ASSIGN(const PlannedModel planned, fetch_planned(arguments, plan_for));
  limit_heap(planned.plan.heap);
  const InterruptGuard interrupt;
  ProgressLine line;
  TRY_ASSIGN(Engine engine, Engine::load_planned(planned.model, planned.plan, [&](Bytes done, Bytes total) {
               line.show(fmt::format("Loading {}", total), done.count(), total.count());
               return !interrupt.fired();
             }));
  engine.on_warning(warn);
  return LoadedModel{planned.model, std::move(engine)};
}

}  // namespace plimsoll::cli
