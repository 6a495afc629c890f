#include "cli/loading.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "base/machine.h"
#include "cli/heap.h"
#include "cli/terminal.h"
#include "engine/model_parts.h"
#include "hub/remote.h"
#include "plimsoll/hub.h"

namespace plimsoll::cli {
namespace {

// What malloc holds beyond the bytes that are counted, and what C libraries take from it.
constexpr Bytes kUncountedHeap = MiB(2);

Result<Plan> plan_and_guard(const Model& model, const Options& options,
                            FunctionRef<Status(const Model&, const Plan&)> guard) {
  TRY_ASSIGN(Plan plan, plan_process(model, options));
  if (plan.refusal) return *plan.refusal;
  // Until the weights are loaded, the pool's memory is free to read and tokenize the prompt.
  limit_heap(plan.heap + plan.pool);
  TRY(guard(model, plan));
  limit_heap(Bytes::max());
  return plan;
}

}  // namespace

Result<Model> open_headers(const std::string& name) {
  if (!is_hub_name(name)) return Model::open(name);
  TRY_ASSIGN(const ModelLocation location, locate_headers(name));
  return open_model(location.source, location.path);
}

Result<std::string> fetch_model(const std::string& name) {
  if (!is_hub_name(name)) return name;
  const InterruptGuard interrupt;
  ProgressLine line;
  return pull(name, [&](std::string_view, Bytes done, Bytes total) {
    line.show(fmt::format("Downloading {}", total), done.count(), total.count());
    return !interrupt.fired();
  });
}

Options process_options(Options options) {
  options.host_items.insert(options.host_items.begin(),
                            {"program and libraries", mapped_code_bytes() + kUncountedHeap});
  return options;
}

Result<Plan> plan_process(const Model& model, Options options) {
  return make_plan(model, process_options(std::move(options)));
}

Result<LoadedModel> load(const std::string& name, const Options& options,
                         FunctionRef<Status(const Model&, const Plan&)> guard) {
  return load(name, [&](const Model& model) { return plan_and_guard(model, options, guard); });
}

Result<LoadedModel> load(const std::string& name, FunctionRef<Result<Plan>(const Model&)> plan_for) {
  const auto fitting_plan = [&](const Model& model) {
    Result<Plan> plan = plan_for(model);
    return plan.ok() && plan->refusal ? *plan->refusal : plan;
  };
  Result<Model> model = open_headers(name);
  TRY(model);
  if (model->parts().catalogue.source != local_files()) {
    TRY(fitting_plan(*model));
    model = cancelled();  // frees the remote headers before the local ones are read
    TRY_ASSIGN(const std::string path, fetch_model(name));
    model = Model::open(path);
    TRY(model);
  }
  TRY_ASSIGN(const Plan plan, fitting_plan(*model));
  for (const std::string& warning : plan.warnings) warn(warning);

  limit_heap(plan.heap);
  const InterruptGuard interrupt;
  ProgressLine line;
  TRY_ASSIGN(Engine engine, Engine::load(*model, plan.options, [&](Bytes done, Bytes total) {
               line.show(fmt::format("Loading {}", total), done.count(), total.count());
               return !interrupt.fired();
             }));
  engine.on_warning(warn);
  return LoadedModel{*model, std::move(engine)};
}

}  // namespace plimsoll::cli
