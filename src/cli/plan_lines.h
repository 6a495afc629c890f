// A plan's lines, as a table and as JSON.
#pragma once

#include "base/json_writer.h"
#include "plimsoll/plan.h"

namespace plimsoll::cli {

double share_of(Bytes part, Bytes whole);
void print_line(std::string_view name, std::string_view value, std::string_view note = "");
void print_items(const std::vector<PlanItem>& items, Bytes planned, Bytes limit);
void write_items(JsonWriter& json, std::string_view name, const std::vector<PlanItem>& items);

}  // namespace plimsoll::cli
