// What the ranks say before the work begins. Rank 0 sends a word, and the worker answers with a report. An empty
// message ends a worker, then or later.
#pragma once

#include "cli/arguments.h"
#include "plimsoll/cluster.h"

namespace plimsoll::cluster {

inline constexpr std::string_view kPlan = "plan", kMeasure = "measure", kLoad = "load";
inline constexpr std::string_view kEcho = "echo";  // and any more bytes, which come back as they are

struct Report {
  std::string host;
  std::optional<Error> error;
  Plan plan;                // its lines and totals
  RankSignature signature;  // this and the next once measured
  MachineSpeeds speeds;
};

std::string encode(const Report& report);
Result<Report> decode(std::string_view text);

// Downloads the model if need be, and fills in the signature and the speeds. `model` is then the local one.
Status measure(const cli::Arguments& arguments, std::optional<Model>& model, Report& report);

}  // namespace plimsoll::cluster
