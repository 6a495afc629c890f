// How a server's limit is shared between the server itself and its models.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "plimsoll/model.h"
#include "server/limits.h"

namespace plimsoll::server {

struct ModelFile {
  std::string name;       // in replies
  std::string full_name;  // with its owner, if it has one
  std::string path;
  int64_t modified = 0;  // in seconds since 1970
};

struct ServedModel {
  ModelFile file;
  ModelDetails details;
  Plan plan;
  Bytes share;  // what it takes while it is loaded
  Bytes heap;   // of that

  uint32_t context() const { return *plan.options.context; }
};

struct ServerPlan {
  Limits limits;
  uint32_t parallel;
  Bytes limit, planned;
  std::vector<PlanItem> items;  // they sum to `planned`
  Bytes own, own_heap;          // what no model has a share of, and the heap in that
  Bytes reserve;                // also in that, and left unused
  std::vector<ServedModel> models;
  bool is_single = false;  // its one model is loaded at the start, and answers to any name

  Bytes room() const { return planned - own; }
};

// For one model: `options` with the server's memory added, and the longest context that then fits if none is given.
Result<Options> serving_options(Options options, FunctionRef<Result<Plan>(const Options&)> plan_for);
// `plan` is for those options.
ServerPlan plan_for_one(ModelFile file, const Model& model, const Plan& plan);

// Each model gets a share with which it fits alone, and as many are loaded as fit together. `leave_out` is told of one
// that cannot be served, and may return the error.
Result<ServerPlan> plan_for_several(std::span<const ModelFile> files, Options options,
                                    FunctionRef<Result<Model>(const std::string& path, Bytes most_heap)> open,
                                    FunctionRef<Status(const ModelFile&, const Error&)> leave_out);

}  // namespace plimsoll::server
