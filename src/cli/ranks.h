// The plan's part on several machines: those that the program runs on, or those of --machines.
#pragma once

#include "base/json_writer.h"
#include "cli/arguments.h"
#include "plimsoll/forecast.h"

namespace plimsoll::cli {

// `arguments` with the ranks that --machines describes, each like this machine.
Result<Arguments> with_imagined_ranks(const Model& model, Arguments arguments);

// The first refusal of a worker, by its name.
std::optional<Error> refusal_of(std::span<const OtherRank> ranks);
// Nothing unless every rank's speeds are known.
std::optional<Range> cluster_speed(const Model& model, const Plan& plan, const Arguments& arguments);

void print_ranks(std::span<const OtherRank> ranks, const std::optional<Range>& speed);
void write_ranks(JsonWriter& json, std::span<const OtherRank> ranks);

}  // namespace plimsoll::cli
