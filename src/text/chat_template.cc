#include "text/chat_template.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "base/errors.h"
#include "text/chat/template_habits.h"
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

// See with_trusted_start().
Value partly_trusted(const Json::binary_t& bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  jinja::TextBuffer buffer;
  buffer.append({text.substr(0, bytes.subtype()), true});
  buffer.append_untrusted(text.substr(bytes.subtype()));
  return Value::string(std::move(buffer));
}

// Strings are borrowed, so the conversation is not copied.
Value to_value(const Json& json, uint32_t depth) {
  if (json.is_string()) return untrusted(json.get_ref<const std::string&>());
  if (json.is_binary()) return partly_trusted(json.get_binary());
  if (json.is_boolean()) return Value::boolean(json.get<bool>());
  if (json.is_number_unsigned()) return Value::unsigned_integer(json.get<uint64_t>());
  if (json.is_number_integer()) return Value::integer(json.get<int64_t>());
  if (json.is_number_float()) return Value::real(json.get<double>());
  if (!json.is_structured()) return Value::none();
  if (depth == kMostVariableDepth) {
    throw jinja::TemplateError(bad_usage("the messages or tools nest more than {} deep", kMostVariableDepth));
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

void begin_with(const std::string& token, MarkedText& text) {
  if (token.empty()) return;
  if (text.empty() || !text[0].trusted) text.insert(text.begin(), {.trusted = true});
  std::string& start = text[0].text;
  if (const size_t at = start.find(token); at == std::string::npos || at != start.find_first_not_of(" \n")) {
    start.insert(0, token);
  }
}

// The messages and their calls.
uint64_t count_entries(const Json& variables) {
  const auto messages = variables.find("messages");
  if (messages == variables.end() || !messages->is_array()) return 0;
  uint64_t count = messages->size();
  for (const Json& message : *messages) {
    if (const auto calls = message.find("tool_calls"); calls != message.end()) count += calls->size();
  }
  return count;
}

Json with_empty_tools(Json variables) {
  variables["tools"] = Json::array();
  return variables;
}

bool has_node(const jinja::Program& program, jinja::Form form, std::string_view text) {
  return std::ranges::any_of(program.nodes, [&](const jinja::Node& it) { return it.form == form && it.text == text; });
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
  std::mutex mutex;  // guards what follows, until it is set
  std::optional<TemplateHabits> habits;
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
  TRY(jinja::parse(source, parts->program));
  return ChatTemplate(std::move(parts));
}

// Any text is valid Jinja, so the wrong file would otherwise become the prompt.
Result<ChatTemplate> ChatTemplate::read(const std::string& path, SpecialTokens special_tokens) {
  const Result<std::string> source = read_text_file(*local_files(), path, jinja::kMostSourceBytes);
  if (!source.ok()) return bad_usage("cannot read the chat template {}", source.error().message);
  if (Json::accept(*source)) {
    return bad_usage("{} is JSON, not a chat template; give a file that holds only the template's Jinja text", path);
  }
  Result<ChatTemplate> parsed = parse(*source, std::move(special_tokens));
  if (!parsed.ok()) return bad_usage("{}: {}", path, parsed.error().message);
  if (parsed->has_name("messages")) return parsed;
  return bad_usage("{} is not a chat template, since it never reads `messages`; give the model's Jinja template", path);
}

Result<MarkedText> ChatTemplate::render(const Json& variables, Bytes most_output) const {
  if (!variables.is_object()) return bad_usage("a chat template's variables must be a JSON object");
  const auto set_variables = [&](const Value& scope) {
    append_items(scope, to_value(variables, 0));
    complete(scope, parts_->special_tokens);
  };
  TRY_ASSIGN(MarkedText text, jinja::render(parts_->program, most_output, count_entries(variables), set_variables));
  if (parts_->special_tokens.needs_bos) begin_with(parts_->special_tokens.bos, text);
  return text;
}

Json ChatTemplate::with_trusted_start(std::string_view text, size_t trusted_bytes) {
  CHECK(trusted_bytes <= text.size());
  return Json::binary(std::vector<uint8_t>(text.begin(), text.end()), trusted_bytes);
}

const TemplateHabits& ChatTemplate::habits() const {
  const std::scoped_lock lock(parts_->mutex);
  if (!parts_->habits) parts_->habits = find_habits(*this);
  return *parts_->habits;
}

std::string ChatTemplate::probe(const Json& variables) const {
  Result<MarkedText> spans = render(variables, kMostProbeBytes);
  if (!spans.ok() && !variables.contains("tools") && needs_tool_list()) {
    spans = render(with_empty_tools(variables), kMostProbeBytes);
  }
  std::string text;
  if (!spans.ok()) return text;
  for (const TextSpan& span : *spans) text += span.text;
  return text;
}

bool ChatTemplate::needs_tool_list() const {
  const Json question = Json::parse(R"({"messages": [{"role": "user", "content": "ASK"}]})");
  return !render(question, kMostProbeBytes).ok() && render(with_empty_tools(question), kMostProbeBytes).ok();
}

std::vector<std::string_view> ChatTemplate::names(bool (*wanted)(std::string_view)) const {
  std::vector<std::string_view> names;
  for (const jinja::Node& node : parts_->program.nodes) {
    if (node.form == jinja::Form::kName && wanted(node.text)) names.emplace_back(node.text);
  }
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

bool ChatTemplate::has_name(std::string_view name) const { return has_node(parts_->program, jinja::Form::kName, name); }

bool ChatTemplate::has_literal(std::string_view text) const {
  return has_node(parts_->program, jinja::Form::kString, text);
}

bool ChatTemplate::mentions(std::string_view text) const {
  return std::ranges::any_of(parts_->program.nodes, [&](const jinja::Node& it) {
    return it.form == jinja::Form::kString && it.text.find(text) != std::string::npos;
  });
}

Bytes ChatTemplate::heap_bytes() const {
  const SpecialTokens& tokens = parts_->special_tokens;
  return jinja::heap_bytes(parts_->program) + Bytes(sizeof(Parts) + tokens.bos.capacity() + tokens.eos.capacity());
}

Bytes ChatTemplate::rendering_heap_bytes(Bytes most_output) { return jinja::RenderBudget::most_heap(most_output); }

}  // namespace plimsoll
