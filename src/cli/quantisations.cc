#include "cli/quantisations.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/errors.h"
#include "cli/terminal.h"

namespace plimsoll::cli {
namespace {

std::string_view quant_of(const HubChoice& choice) {
  return std::string_view(choice.name).substr(choice.name.find(':', choice.name.find('/')) + 1);
}

}  // namespace

// If the hub cannot be asked, opening the model either does without it or says why.
std::vector<Quantisation> compare_quantisations(const Arguments& arguments) {
  std::vector<Quantisation> all;
  if (!is_hub_name(arguments.model) || std::ranges::count(arguments.model, ':') > 1) return all;
  const Result<std::vector<HubChoice>> choices = list_choices(arguments.model);
  if (!choices.ok() || choices->size() < 2) return all;
  ProgressLine line;
  for (const HubChoice& choice : *choices) {
    line.show("Reading the headers of each quantisation", all.size(), choices->size());
    const Result<Model> model = open_headers(choice.name);
    all.push_back({choice, model.ok() ? Verdict::of(*model, arguments.options) : model.error()});
  }
  return all;
}

void print_quantisations(std::span<const Quantisation> all) {
  if (all.empty()) return;
  size_t width = 12;
  for (const Quantisation& each : all) width = std::max(width, quant_of(each.choice).size());
  const auto print_row = [&](char mark, std::string_view name, const auto& size, const auto& least,
                             std::string_view runs, const auto& read) {
    fmt::print("{} {:<{}}  {:>10}  {:>12}  {:<21}  {:>14}\n", mark, name, width, size, least, runs, read);
  };
  print_row(' ', "quantisation", "download", "least memory", "in this limit", "read per token");
  for (const auto& [choice, verdict] : all) {
    print_row(choice.is_default ? '*' : ' ', quant_of(choice), choice.download,
              verdict.ok() ? to_string(verdict->plan.min_memory) : "", verdict.ok() ? verdict->word() : "cannot be run",
              verdict.ok() ? to_string(verdict->read_per_token) : "");
  }
  const bool has_default = std::ranges::any_of(all, [](const Quantisation& each) { return each.choice.is_default; });
  fmt::print("\n{}Add :QUANT to the name to choose one.\n\n",
             has_default ? "The plan below is for the one marked *. " : "");
}

void write_quantisations(JsonWriter& json, std::span<const Quantisation> all) {
  if (all.empty()) return;
  json.list("quantisations");
  for (const auto& [choice, verdict] : all) {
    json.object()
        .field("name", choice.name)
        .field("download_bytes", choice.download)
        .field("chosen", choice.is_default);
    verdict.ok() ? verdict->write(json) : void(json.field("fits", false).field("error", verdict.error().message));
    json.end();
  }
  json.end();
}

}  // namespace plimsoll::cli
