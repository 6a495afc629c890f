#include "server/api/listings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ctime>

#include "server/api/ollama.h"
#include "server/text_hash.h"

namespace plimsoll::server {
namespace {

// Clients go by it to tell which fields they may send.
constexpr const char* kOllamaVersion = "0.12.11";
constexpr double kForEver = 100 * 365 * 86400.0;

void write_details(JsonWriter& json, const ServedModel& model) {
  const ModelDetails& details = model.details;
  json.field("modified_at", ollama_time(model.file.modified)).list_of("capabilities", capabilities_of(details));
  json.object("details").field("parent_model", "").field("format", details.format).field("family", details.family);
  json.list("families").value(details.family).end().field("parameter_size", count_of_parameters(details.parameters));
  json.field("quantization_level", details.weight_type).end();
}

// The digest tells models apart, and is not that of their weights.
JsonWriter& open_entry(JsonWriter& json, const ServedModel& model) {
  json.object().field("name", model.file.name).field("model", model.file.name);
  json.field("digest",
             fmt::format("{:02x}", fmt::join(sha256(model.file.path + std::to_string(model.file.modified)), "")));
  write_details(json, model);
  return json;
}

}  // namespace

void write_openai_models(JsonWriter& json, const Snapshot& now) {
  json.object().field("object", "list").field("has_more", false).list("data");
  for (const ServedModel& model : now.plan.models) write_openai_model(json, model);
  json.end().end();
}

// With the members that Anthropic's clients need too.
void write_openai_model(JsonWriter& json, const ServedModel& model) {
  json.object().field("id", model.file.name).field("object", "model").field("type", "model");
  json.field("display_name", model.file.name).field("owned_by", "plimsoll");
  json.field("created", 0).field("created_at", "1970-01-01T00:00:00Z");
  for (const char* key : {"context_length", "max_model_len", "max_input_tokens"}) json.field(key, model.context());
  json.end();
}

void write_ollama_tags(JsonWriter& json, const Snapshot& now) {
  json.object().list("models");
  for (const ServedModel& model : now.plan.models) open_entry(json, model).field("size", model.details.weights).end();
  json.end().end();
}

void write_ollama_loaded(JsonWriter& json, const Snapshot& now) {
  json.object().list("models");
  for (size_t i = 0; i < now.models.size(); ++i) {
    if (!now.models[i].is_loaded) continue;
    const ServedModel& model = now.plan.models[i];
    const auto left = static_cast<int64_t>(std::min(now.models[i].seconds_left.value_or(kForEver), kForEver));
    open_entry(json, model).field("size", model.share).field("size_vram", 0).field("context_length", model.context());
    json.field("expires_at", ollama_time(std::time(nullptr) + left)).end();
  }
  json.end().end();
}

// The context is the one that is served, since clients size their prompts by it.
void write_ollama_model(JsonWriter& json, const ServedModel& model) {
  const ModelDetails& details = model.details;
  write_details(json.object(), model);
  json.field("modelfile", "").field("template", "").field("parameters", fmt::format("num_ctx {}", model.context()));
  json.object("model_info").field("general.architecture", details.family).field("general.basename", model.file.name);
  json.field("general.parameter_count", details.parameters).field(details.family + ".block_count", details.layers);
  json.field(details.family + ".context_length", model.context())
      .field(details.family + ".embedding_length", details.width);
  json.end().end();
}

void write_ollama_version(JsonWriter& json) {
  json.object().field("version", kOllamaVersion).field("plimsoll", PLIMSOLL_VERSION).end();
}

std::string count_of_parameters(uint64_t parameters) {
  const double millions = static_cast<double>(parameters) / 1e6;
  return millions < 999.5 ? fmt::format("{:.3g}M", millions) : fmt::format("{:.1f}B", millions / 1e3);
}

std::vector<std::string> capabilities_of(const ModelDetails& details) {
  std::vector<std::string> words{details.embeds ? "embedding" : "completion"};
  if (details.calls_tools) words.emplace_back("tools");
  if (details.thinks) words.emplace_back("thinking");
  if (details.infills) words.emplace_back("insert");
  return words;
}

}  // namespace plimsoll::server
