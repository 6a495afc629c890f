// From a MODEL argument to an engine: plan, refuse, download, load.
#pragma once

#include "base/function_ref.h"
#include "cli/arguments.h"
#include "plimsoll/engine.h"

namespace plimsoll::cli {

// Downloads nothing: an "hf:" name that is not cached has only its headers read.
Result<Model> open_headers(const Arguments& arguments);

// The local path of an "hf:" name, once what the cache lacks is downloaded.
Result<std::string> download(const std::string& name, bool check_headers);

// `options` with this program's own memory added, and the plan for them.
Options process_options(Options options);
Result<Plan> plan_process(const Model& model, Options options);

// Does work, such as reading a prompt, in what the limit leaves until the weights are loaded. Work that needs more is
// refused.
Status before_loading(const Plan& plan, FunctionRef<Status()> work);
Status before_loading(const Model& model, const Options& options, FunctionRef<Status()> work);

struct LoadedModel {
  Model model;
  Engine engine;
};

struct PlannedModel {
  Model model;
  Plan plan;
};

// `plan_for` is asked before any weight is downloaded, and again before any is read. load() goes on from the first.
Result<PlannedModel> fetch_planned(const Arguments& arguments, FunctionRef<Result<Plan>(const Model&)> plan_for);
Result<LoadedModel> load(const Arguments& arguments, FunctionRef<Result<Plan>(const Model&)> plan_for);

// `guard` may refuse the work once the plan is known, before any weight is downloaded or read.
Result<LoadedModel> load(const Arguments& arguments, const Options& options,
                         FunctionRef<Status(const Model&, const Plan&)> guard);

}  // namespace plimsoll::cli
