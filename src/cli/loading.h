// From a MODEL argument to an engine: plan, refuse, download, load.
#pragma once

#include "base/function_ref.h"
#include "cli/arguments.h"
#include "plimsoll/engine.h"

namespace plimsoll::cli {

// Downloads nothing: an "hf:" name that is not cached has only its headers read.
Result<Model> open_headers(const std::string& name);

// The local path of a model, downloading an "hf:" name if need be.
Result<std::string> fetch_model(const std::string& name);

// `options` with this program's own memory added, and the plan for them.
Options process_options(Options options);
Result<Plan> plan_process(const Model& model, Options options);

struct LoadedModel {
  Model model;
  Engine engine;
};

// `plan_for` is asked before any weight is downloaded, and again before any is read.
Result<LoadedModel> load(const std::string& name, FunctionRef<Result<Plan>(const Model&)> plan_for);

// `guard` may refuse the work once the plan is known, before any weight is downloaded or read.
Result<LoadedModel> load(const std::string& name, const Options& options,
                         FunctionRef<Status(const Model&, const Plan&)> guard);

}  // namespace plimsoll::cli
