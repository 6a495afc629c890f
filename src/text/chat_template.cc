#include "text/chat_template.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <utility>

#include "base/errors.h"
#include "text/jinja/access.h"
#include "text/jinja/parser.h"
#include "text/jinja/render.h"

namespace plimsoll {
namespace {

using jinja::Kind;
using jinja::Value;
using Json = nlohmann::ordered_json;

constexpr uint32_t kMostVariableDepth = 128;

// Templates build control tokens from these, as in '<|' + message.role + '|>'.
constexpr auto kUsualRoles = std::to_array<std::string_view>(
    {"system", "developer", "user", "assistant", "tool", "function", "ipython", "observation"});

Value untrusted(std::string_view text) { return Value::borrowed(text, false); }

// Strings are borrowed, so the conversation is not copied.
Value to_value(const Json& json, uint32_t depth) {
  if (json.is_string()) return untrusted(json.get_ref<const std::string&>());
  if (json.is_boolean()) return Value::boolean(json.get<bool>());
  if (json.is_number_unsigned()) return Value::unsigned_integer(json.get<uint64_t>());
  if (json.is_number_integer()) return Value::integer(json.get<int64_t>());
  if (json.is_number_float()) return Value::real(json.get<double>());
  if (!json.is_structured()) return Value::none();
  if (depth == kMostVariableDepth) {
    throw jinja::Failure(bad_usage("the messages or tools nest more than {} deep", kMostVariableDepth));
  }
  Value container = Value::container(json.is_object() ? Kind::kDict : Kind::kList);
  container.items().reserve(json.size() * (json.is_object() ? 2 : 1));
  for (auto member = json.begin(); member != json.end(); ++member) {
    if (json.is_object()) container.items().push_back(untrusted(member.key()));
    container.items().push_back(to_value(*member, depth + 1));
  }
  return container;
}

void trust_usual_roles(const Value& messages) {
  if (!messages.is(Kind::kList)) return;
  for (const Value& message : messages) {
    const Value* role = message.is(Kind::kDict) ? find_entry(message, "role") : nullptr;
    if (role == nullptr || !role->is(Kind::kString)) continue;
    const auto* usual = std::ranges::find(kUsualRoles, role->bytes());
    if (usual != kUsualRoles.end()) set_entry(message, untrusted("role"), Value::borrowed(*usual, true));
  }
}

// Adds what transformers always passes to a template, and marks what is trusted.
void complete(const Value& variables, const ChatTemplate::SpecialTokens& special_tokens) {
  const auto set_default = [&](std::string_view name, Value value) {
    if (find_entry(variables, name) == nullptr) set_entry(variables, untrusted(name), std::move(value));
  };
  set_default("tools", Value::none());
  set_default("documents", Value::none());
  set_default("add_generation_prompt", Value::boolean(false));
  set_entry(variables, untrusted("bos_token"), Value::borrowed(special_tokens.bos, true));
  set_entry(variables, untrusted("eos_token"), Value::borrowed(special_tokens.eos, true));
  if (const Value* messages = find_entry(variables, "messages")) trust_usual_roles(*messages);
}

// The settings hold one template, or a list of named ones.
std::optional<std::string> template_in(const Metadata& settings, const std::string& key) {
  if (const auto text = settings.text(key)) return std::string(*text);
  for (size_t i = 0;; ++i) {
    const std::string entry = key + "." + std::to_string(i);
    const auto name = settings.text(entry + ".name");
    if (!name) return std::nullopt;
    const auto text = settings.text(entry + ".template");
    if (name == "default" && text) return std::string(*text);
  }
}

}  // namespace

struct ChatTemplate::Parts {
  jinja::Program program;
  SpecialTokens special_tokens;
  bool knows_reasoning = false;
};

ChatTemplate::ChatTemplate(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
ChatTemplate::ChatTemplate(ChatTemplate&&) noexcept = default;
ChatTemplate& ChatTemplate::operator=(ChatTemplate&&) noexcept = default;
ChatTemplate::~ChatTemplate() = default;

Result<std::optional<std::string>> ChatTemplate::find_source(const Catalogue& catalogue) {
  if (catalogue.container == Container::kGguf) return template_in(catalogue.metadata, "tokenizer.chat_template");
  const Source& source = *catalogue.source;
  TRY_ASSIGN(const std::vector<std::string> names, source.list(catalogue.path));
  const auto has = [&](std::string_view name) { return std::ranges::find(names, name) != names.end(); };
  if (has("chat_template.jinja")) {
    TRY_ASSIGN(std::string text,
               read_text_file(source, catalogue.path + "/chat_template.jinja", jinja::kMostSourceBytes));
    return std::optional(std::move(text));
  }
  if (!has("tokenizer_config.json")) return std::optional<std::string>();
  TRY_ASSIGN(const Metadata settings, read_json_metadata(source, catalogue.path + "/tokenizer_config.json"));
  return template_in(settings, "chat_template");
}

Result<ChatTemplate> ChatTemplate::parse(std::string_view source, SpecialTokens special_tokens) {
  auto parts = std::make_unique<Parts>();
  parts->special_tokens = std::move(special_tokens);
  parts->knows_reasoning = source.find("think>") != std::string_view::npos;
  TRY(jinja::parse(source, parts->program));
  return ChatTemplate(std::move(parts));
}

Result<MarkedText> ChatTemplate::render(const Json& variables, Bytes most_output) const {
  if (!variables.is_object()) return bad_usage("a chat template's variables must be a JSON object");
  return jinja::render(parts_->program, most_output, [&](const Value& scope) {
    append_items(scope, to_value(variables, 0));
    complete(scope, parts_->special_tokens);
  });
}

Result<MarkedText> ChatTemplate::render(std::span<const Message> messages, Bytes most_output) const {
  return jinja::render(parts_->program, most_output, [&](const Value& scope) {
    const Value list = Value::container(Kind::kList);
    for (const auto& [role, content] : messages) {
      list.items().push_back(Value::container(
          Kind::kDict, {untrusted("role"), untrusted(role), untrusted("content"), untrusted(content)}));
    }
    set_entry(scope, untrusted("messages"), list);
    set_entry(scope, untrusted("add_generation_prompt"), Value::boolean(true));
    complete(scope, parts_->special_tokens);
  });
}

bool ChatTemplate::knows_reasoning() const { return parts_->knows_reasoning; }

Bytes ChatTemplate::heap_bytes() const {
  const auto& [bos, eos] = parts_->special_tokens;
  return jinja::heap_bytes(parts_->program) + Bytes(sizeof(Parts) + bos.capacity() + eos.capacity());
}

Bytes ChatTemplate::rendering_heap_bytes(Bytes most_output) { return jinja::Budget::most_heap(most_output); }

}  // namespace plimsoll
