// What `reason` and `plan` share.
#pragma once

#include "cli/arguments.h"
#include "cli/json_output.h"

namespace plimsoll::cli {

struct PlannedProblem {
  Problem problem;
  ReasonPlan planned;
};

// `text` after the --system message, with the reasoning flags. A default chunk that does not fit shrinks until it does.
// Reads the prompt into `text`, unless that is set.
Result<PlannedProblem> plan_given_problem(const Model& model, const Arguments& arguments,
                                          std::optional<std::string>& text);

// The settings, and both guards' figures.
void write_guards(JsonWriter& json, const Problem& problem, const MemoryDecision& memory);

// "2 rounds of 8 traces, 3 at a time, as memory allows no more".
std::string describe_rounds(const Problem& problem, const MemoryDecision& memory);

}  // namespace plimsoll::cli
