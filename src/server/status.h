// The bodies of /plan and /metrics.
#pragma once

#include "base/json_writer.h"
#include "server/dispatcher.h"

namespace plimsoll::server {

struct Snapshot {
  std::string_view model;
  const Plan& plan;
  const Limits& limits;
  Activity activity;
  Bytes heap;  // in use
  uint64_t refused;
};

void write_plan(JsonWriter& json, const Snapshot& now);
// In Prometheus's text format.
std::string metrics_text(const Snapshot& now);

}  // namespace plimsoll::server
