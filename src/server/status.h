// The bodies of /plan and /metrics.
#pragma once

#include "base/json_writer.h"
#include "server/loaded_models.h"

namespace plimsoll::server {

struct Snapshot {
  const ServerPlan& plan;
  std::vector<ModelState> models;  // as the plan lists them
  Statistics past;                 // of engines that have been unloaded
  Activity activity;
  Bytes heap;  // in use
  uint64_t refused;
};

void write_plan(JsonWriter& json, const Snapshot& now);
// In Prometheus's text format.
std::string metrics_text(const Snapshot& now);

}  // namespace plimsoll::server
