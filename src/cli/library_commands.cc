// list, show and rm
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/errors.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "cli/terminal.h"
#include "cli/verdict.h"
#include "server/api/listings.h"

namespace plimsoll::cli {
namespace {

const char* name_of(StoredModel::Keeper keeper) {
  using enum StoredModel::Keeper;
  return keeper == kOllama ? "Ollama" : keeper == kLmStudio ? "LM Studio" : "download";
}

Result<Verdict> judge(const StoredModel& stored, const Options& options) {
  TRY_ASSIGN(const Model model, Model::open(stored.path));
  return Verdict::of(model, options);
}

void print_list_json(const std::vector<StoredModel>& models, const Options& options) {
  print_object([&](JsonWriter& json) {
    json.list("models");
    for (const StoredModel& model : models) {
      json.object().field("name", model.name).field("path", model.path).field("from", name_of(model.keeper));
      json.field("size_bytes", model.size);
      const Result<Verdict> verdict = judge(model, options);
      verdict.ok() ? verdict->write(json) : void(json.field("fits", false).field("error", verdict.error().message));
      json.end();
    }
  });
}

}  // namespace

Status list_command(const Arguments& arguments) {
  TRY_ASSIGN(const std::vector<StoredModel> models, list_models());
  if (arguments.json) {
    print_list_json(models, arguments.options);
    return {};
  }
  size_t width = 4;
  for (const StoredModel& model : models) width = std::max(width, model.name.size());
  const auto print_row = [&](std::string_view name, const auto& size, const auto& least, std::string_view runs,
                             const char* from) {
    fmt::print("{:<{}}  {:>10}  {:>12}  {:<21}  {}\n", name, width, size, least, runs, from);
  };
  print_row("NAME", "SIZE", "LEAST MEMORY", "HERE", "FROM");
  for (const StoredModel& model : models) {
    const Result<Verdict> verdict = judge(model, arguments.options);
    print_row(model.name, model.size, verdict.ok() ? to_string(verdict->plan.min_memory) : "",
              verdict.ok() ? verdict->word() : "cannot be run", name_of(model.keeper));
  }
  if (models.empty()) tell("There is none yet. Try: plimsoll pull HuggingFaceTB/SmolLM2-135M-Instruct\n");
  return {};
}

Status show_command(const Arguments& arguments) {
  TRY_ASSIGN(const Model model, open_headers(arguments));
  TRY_ASSIGN(const Verdict verdict, Verdict::of(model, arguments.options));
  const ModelDetails details = model.details();
  const Sampling sampling = model.default_sampling();
  const std::vector<std::string> capabilities = server::capabilities_of(details);
  if (arguments.json) {
    print_object([&](JsonWriter& json) {
      json.field("name", arguments.model_name).field("source", arguments.model).field("is_local", model.is_local());
      json.field("family", details.family).field("format", details.format).field("weight_type", details.weight_type);
      json.field("parameters", details.parameters)
          .field("weight_bytes", details.weights)
          .field("layers", details.layers);
      json.field("width", details.width).field("context", details.context).field("experts", details.experts);
      json.field("experts_used", details.experts_used)
          .field("chats", details.chats)
          .list_of("capabilities", capabilities);
      verdict.write(json);
    });
    return {};
  }
  const auto print_line = [](std::string_view name, const auto& value) { fmt::print("  {:<18}{}\n", name, value); };
  fmt::print("{}\n\n", arguments.model_name);
  print_line("source", arguments.model + (model.is_local() ? "" : " (not downloaded)"));
  print_line("family", fmt::format("{}, {} layers of width {}", details.family, details.layers, details.width));
  print_line("parameters", server::count_of_parameters(details.parameters));
  if (details.experts > 0)
    print_line("experts", fmt::format("{} of {} in a layer", details.experts_used, details.experts));
  print_line("weights", fmt::format("{} in {}, mostly {}", details.weights, details.format, details.weight_type));
  print_line("context", fmt::format("{} tokens", details.context));
  print_line("can do", fmt::format("{}{}", details.chats ? "chat, " : "", fmt::join(capabilities, ", ")));
  if (!details.embeds)
    print_line("sampling",
               fmt::format("temperature {}, top-k {}, top-p {}", sampling.temperature, sampling.top_k, sampling.top_p));
  const Plan& plan = verdict.plan;
  print_line("memory", fmt::format("{} at least, {} for the dense weights, {} for all", plan.min_memory,
                                   plan.dense_memory, plan.resident_memory));
  print_line(fmt::format("in {}", plan.limit), verdict.word());
  return {};
}

Status rm_command(const Arguments& arguments) {
  TRY_ASSIGN(const StoredModel removed, remove_model(arguments.model));
  if (arguments.json) {
    print_object([&](JsonWriter& json) { json.field("name", removed.name).field("size_bytes", removed.size); });
  } else {
    fmt::print("Removed {} ({})\n", removed.name, removed.size);
  }
  return {};
}

}  // namespace plimsoll::cli
