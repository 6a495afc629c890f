#include "server/api/chat_fields.h"

#include <algorithm>

#include "server/api/common_fields.h"

namespace plimsoll::server {
namespace {

constexpr size_t kMostToolsRead = 1024;  // bounds the reader's heap; a conversation has its own limit
constexpr const char* kUseFunctions = "describe it as a function, and run its calls yourself";

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_effort(const Field& field) {
  return field.is_text() && is_one_of(field.text(), {"none", "minimal", "low", "medium", "high", "xhigh", "max"});
}

// A flag, a word, or an object with such a word as its type.
std::optional<bool> read_switch(const Field& field) {
  if (field.is_object()) return read_switch(field["type"]).value_or(true);
  if (!field.is_text()) return field.flag();
  if (!is_one_of(field.text(), {"enabled", "adaptive", "auto", "disabled"})) {
    field.refuse_value("use enabled, adaptive or disabled");
  }
  return field.text() != "disabled";
}

void read_effort(const Field& body, const Field& arguments, Conversation& chat) {
  const Field think = body["think"], in_arguments = arguments["reasoning_effort"];
  Field effort = body["reasoning_effort"] | body["reasoning"].find("effort");
  if (!effort.present() && is_effort(in_arguments)) effort = in_arguments;
  if (!effort.present() && think.is_text()) effort = think;
  if (is_effort(effort) && !chat.thinking) chat.thinking = effort.text() != "none";
  effort = effort | body["output_config"]["effort"];  // Anthropic's leaves thinking as it is
  if (is_one_of(effort.text(), {"", "auto", "default", "none"})) return;
  if (!is_effort(effort)) effort.refuse_value("use none, minimal, low, medium, high, xhigh or max");
  chat.effort = effort.text();
}

void read_thinking(const Field& body, const Field& arguments, Conversation& chat) {
  const Field thinking = body["thinking"], reasoning = body["reasoning"];
  for (const Field& flag : {arguments["enable_thinking"], arguments["thinking"], body["think"], reasoning}) {
    if (!chat.thinking && flag.is_flag()) chat.thinking = flag.flag();
  }
  if (!chat.thinking) chat.thinking = read_switch(body["enable_thinking"] | thinking | reasoning.find("enabled"));
  read_effort(body, arguments, chat);

  const Field budget = thinking.find("budget_tokens") | reasoning.find("max_tokens") | body["thinking_token_budget"] |
                       body["thinking_budget_tokens"] | body["thinking_budget"] | body["reasoning_budget_tokens"] |
                       body["reasoning_budget"] | body["max_thinking_tokens"] | arguments["thinking_budget"] |
                       arguments["reasoning_budget"];
  if (const auto tokens = budget.integer(-1, INT64_MAX); tokens >= 0) {
    chat.thinking_budget = std::min<int64_t>(*tokens, UINT32_MAX);
  }
}

// Less those that the conversation holds in its own terms.
std::string read_template_arguments(const Field& arguments) {
  std::string text = json_text([&](JsonWriter& json) {
    json.object();
    arguments.for_each_member([&](std::string_view key, const Field& value) {
      if (is_one_of(key, {"add_generation_prompt", "continue_final_message"})) return;
      if (key != "reasoning_effort" || !is_effort(value)) json.key(key).raw(value.present() ? value.json() : "null");
    });
    json.end();
  });
  return text == "{}" ? std::string() : std::move(text);
}

void read_allowed_tools(const Field& allowed, FunctionRef<std::string(const Field&)> name_of, Conversation& chat) {
  chat.tool_choice = read_tool_choice(allowed["mode"]);
  for (Tool& tool : chat.tools) tool.callable = false;
  allowed["tools"].required().for_each([&](const Field& entry) {
    if (!is_one_of(entry["type"].text(), {"", "function", "custom"})) return;  // a provider's, which was left out
    const auto found = std::ranges::find(chat.tools, name_of(entry), &Tool::name);
    found == chat.tools.end() ? entry.refuse("is not among the tools") : void(found->callable = true);
  });
  if (std::ranges::any_of(chat.tools, &Tool::callable)) return;
  if (chat.tool_choice == ToolChoice::kRequired) allowed["tools"].refuse("must name a function if a call is required");
  chat.tool_choice = ToolChoice::kNone;
}

}  // namespace

void read_chat_settings(const Field& body, Conversation& chat) {
  const Field arguments = body["chat_template_kwargs"];
  read_thinking(body, arguments, chat);
  chat.template_arguments = read_template_arguments(arguments);
  read_constraint(body, chat);
  chat.stop = read_stops(body);
  for (const char* key : {"echo", "add_special_tokens"}) {
    if (body[key].is_set()) body[key].refuse("is supported only on /v1/completions; leave it out");
  }
}

Tool& add_tool(const Field& definition, std::string name, std::string parameters, Conversation& chat) {
  if (chat.tools.size() == kMostToolsRead) definition.refuse("is one of too many tools; send fewer");
  return chat.tools.emplace_back(Tool{.name = std::move(name),
                                      .description = std::string(definition["description"].text()),
                                      .parameters = std::move(parameters),
                                      .strict = definition["strict"].flag().value_or(false)});
}

ToolChoice read_tool_choice(const Field& choice) {
  if (choice.text() == "none") return ToolChoice::kNone;
  if (choice.text() == "required" || choice.text() == "any") return ToolChoice::kRequired;
  if (choice.present() && choice.text() != "auto") choice.refuse_value("use auto, none or required, or name a tool");
  return ToolChoice::kAuto;
}

void read_openai_tool_choice(const Field& body, FunctionRef<std::string(const Field&)> name_of, Conversation& chat) {
  chat.parallel_calls = body["parallel_tool_calls"].flag().value_or(true);
  const Field choice = body["tool_choice"];
  if (!choice.is_object()) {
    chat.tool_choice = read_tool_choice(choice);
  } else if (choice["type"].text() == "allowed_tools") {
    read_allowed_tools(choice["allowed_tools"] | choice, name_of, chat);
  } else {
    if (!is_one_of(choice["type"].text(), {"", "function", "custom"})) choice["type"].refuse_value(kUseFunctions);
    chat.tool_choice = ToolChoice::kNamed;
    chat.named_tool = name_of(choice);
  }
}

void read_function_tools(const Field& body, Conversation& chat) {
  if (body["functions"].size() > 0) body["functions"].refuse("is not supported; use tools");
  if (body["web_search_options"].present()) body["web_search_options"].refuse("is not supported; search in a tool");
  body["tools"].for_each([&](const Field& tool) {
    if (tool["type"].present() && tool["type"].text() != "function") tool["type"].refuse_value("use function");
    const Field function = tool["function"];
    add_tool(function, function["name"].name(), function["parameters"].json(), chat);
  });
  read_openai_tool_choice(body, [](const Field& named) { return named["function"]["name"].name(); }, chat);
}

void ProviderTools::add(const Field& type) {
  for (const char* needed : {"apply_patch", "bash", "browser", "code_", "computer", "file_search", "local_shell", "mcp",
                             "memory", "shell", "text_editor"}) {
    if (type.text().starts_with(needed)) type.refuse_value(kUseFunctions);
  }
  if (!first_) first_ = type;
}

void ProviderTools::finish(const Conversation& chat) const {
  if (first_ && chat.tools.empty() && chat.tool_choice != ToolChoice::kNone) first_->refuse_value(kUseFunctions);
}

}  // namespace plimsoll::server
