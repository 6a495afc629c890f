// A repository's GGUF models, side by side.
#pragma once

#include "cli/arguments.h"
#include "cli/verdict.h"

namespace plimsoll::cli {

struct Quantisation {
  HubChoice choice;
  Result<Verdict> verdict;
};

// From their headers. None unless MODEL is a repository with several, and names none of them.
std::vector<Quantisation> compare_quantisations(const Arguments& arguments);
void print_quantisations(std::span<const Quantisation> all);
void write_quantisations(JsonWriter& json, std::span<const Quantisation> all);

}  // namespace plimsoll::cli
