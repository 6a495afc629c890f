#include "cli/plan_lines.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/terminal.h"

namespace plimsoll::cli {

double share_of(Bytes part, Bytes whole) {
  return static_cast<double>(part.count()) / static_cast<double>(std::max<uint64_t>(whole.count(), 1));
}

void print_line(std::string_view name, std::string_view value, std::string_view note) {
  fmt::print("  {:<34}{:>12}{}{}\n", name, value, note.empty() ? "" : "  ", note);
}

void print_items(const std::vector<PlanItem>& items, Bytes planned, Bytes limit) {
  const Bytes scale = std::max(planned, limit);
  for (const PlanItem& item : items) print_line(item.name, to_string(item.bytes), bar(share_of(item.bytes, scale), 28));
  fmt::print("\n");
  print_line("total", to_string(planned), bar(share_of(planned, scale), 28));
  print_line("limit", to_string(limit));
  print_line(planned > limit ? "over the limit" : "headroom", to_string((limit - planned) + (planned - limit)));
}

void write_items(JsonWriter& json, std::string_view name, const std::vector<PlanItem>& items) {
  json.list(name);
  for (const PlanItem& item : items) json.object().field("name", item.name).field("bytes", item.bytes).end();
  json.end();
}

}  // namespace plimsoll::cli
