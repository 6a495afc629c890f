#include "text/chat/template_input.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "text/chat/json_text.h"

namespace plimsoll {
namespace {

using Json = nlohmann::ordered_json;

void append_paragraph(std::string& text, std::string_view more, std::string_view separator = "\n\n") {
  if (!text.empty() && !more.empty()) text += separator;
  text += more;
}

// Clients send back whatever a model once wrote, and templates cannot do without an object.
Json arguments_of(const ToolCall& call) {
  Result<Json> parsed = parse_json_text(call.arguments, "");
  if (parsed.ok() && parsed->is_object()) return *std::move(parsed);
  const bool blank = call.arguments.find_first_not_of(kWhiteSpace) == std::string::npos;
  return blank ? Json::object() : Json::object({{"arguments", call.arguments}});
}

Result<Json> describe(const Tool& tool) {
  TRY_ASSIGN(Json parameters,
             parse_json_text(tool.parameters.empty() ? R"({"type":"object","properties":{}})" : tool.parameters,
                             "the schema of the tool " + tool.name));
  if (!parameters.is_object()) return bad_usage("the schema of the tool {} must be a JSON object", tool.name);
  Json function = {{"name", tool.name}, {"description", tool.description}, {"parameters", nullptr}};
  function["parameters"] = std::move(parameters);
  return Json::object({{"type", "function"}, {"function", std::move(function)}});
}

std::string tool_instructions(const Json& tools, const CallSyntax& syntax) {
  std::string text = "You can call these tools:\n<tools>\n";
  for (const Json& tool : tools) {
    text += tool["function"].dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  }
  text += "</tools>\n\nTo call one, write its name and its arguments, a JSON object, like this:\n";
  return text + write_call(syntax, "tool_name", R"({"parameter": "value"})") +
         "\nIts result will then be given to you.";
}

class MessageList {
 public:
  explicit MessageList(const TemplateHabits& habits) : habits_(habits) {}

  void add_leading_system(std::string_view text) {
    if (!text.empty()) add_plain(habits_.takes_system ? "system" : "user", text, !habits_.takes_system);
  }

  void add_all(std::span<const ChatMessage> messages) {
    while (!messages.empty()) {
      const ChatMessage& message = messages[0];
      messages = messages.subspan(1);
      if (message.role == Role::kAssistant) {
        const size_t results =
            std::ranges::find_if(messages, [](const auto& it) { return it.role != Role::kTool; }) - messages.begin();
        add_assistant(message, messages.first(results));
        messages = messages.subspan(results);
      } else if (message.role == Role::kTool) {
        add_result(message, nullptr);
      } else {
        const bool recast = message.role == Role::kSystem && !habits_.takes_later_system;
        add_plain(message.role == Role::kUser || recast ? "user" : "system", message.content, recast);
      }
    }
  }

  Json take() && { return std::move(list_); }

 private:
  // One that was `recast` from another role joins its neighbours.
  void add_plain(std::string_view role, std::string_view content, bool recast) {
    const bool may_join = std::exchange(last_was_recast_, recast) || recast || !habits_.takes_repeated_roles;
    if (may_join && !list_.empty() && list_.back()["role"] == role && !list_.back().contains("tool_calls")) {
      append_paragraph(list_.back()["content"].get_ref<std::string&>(), content);
    } else {
      list_.push_back({{"role", role}, {"content", content}});
    }
  }

  // Most templates show no ids, so the results are put in the order of their calls.
  void add_assistant(const ChatMessage& message, std::span<const ChatMessage> results) {
    const std::span<const ToolCall> calls = message.calls;
    std::vector<std::pair<size_t, const ChatMessage*>> answers;
    for (const ChatMessage& result : results) {
      answers.emplace_back(std::ranges::find(calls, result.call_id, &ToolCall::id) - calls.begin(), &result);
    }
    std::ranges::sort(answers);
    const size_t group = habits_.takes_several_calls ? calls.size() : std::min<size_t>(calls.size(), 1);
    if (habits_.has_channels && !calls.empty()) {
      // Beside a call there is room for one text, which is shown as reasoning.
      std::string text = message.reasoning;
      append_paragraph(text, message.content);
      add_calls("", calls.first(group));
      if (!text.empty()) list_.back()["thinking"] = std::move(text);
    } else {
      add_calls(message.content, calls.first(group));
      if (!message.reasoning.empty()) list_.back()["reasoning_content"] = message.reasoning;
    }
    size_t written = group;
    const auto write_up_to = [&](size_t count) {
      for (; written < std::min(count, calls.size()); ++written) add_calls("", calls.subspan(written, 1));
    };
    for (const auto& [index, result] : answers) {
      write_up_to(index + 1);
      add_result(*result, index < calls.size() ? &calls[index] : nullptr);
    }
    write_up_to(calls.size());
  }

  void add_calls(std::string content, std::span<const ToolCall> calls) {
    if (habits_.calls == nullptr || calls.empty()) {
      for (const ToolCall& call : calls) {
        const std::string_view arguments = call.arguments.empty() ? "{}" : std::string_view(call.arguments);
        append_paragraph(content, write_call(call_syntaxes()[0], call.name, arguments), "\n");
      }
      return add_plain("assistant", content, false);
    }
    if (!habits_.takes_content_with_calls) content.clear();
    const bool is_null = content.empty() && habits_.wants_null_content;
    list_.push_back({{"role", "assistant"}, {"content", is_null ? Json() : Json(std::move(content))}});
    for (const ToolCall& call : calls) {
      Json function = {{"name", call.name}, {"arguments", nullptr}};
      function["arguments"] = habits_.wants_argument_text ? Json(call.arguments) : arguments_of(call);
      list_.back()["tool_calls"].push_back({{"id", call.id}, {"type", "function"}, {"function", std::move(function)}});
    }
  }

  void add_result(const ChatMessage& result, const ToolCall* call) {
    if (habits_.calls == nullptr || call == nullptr) {
      return add_plain("user", "<tool_response>\n" + result.content + "\n</tool_response>", true);
    }
    list_.push_back({{"role", "tool"}, {"content", result.content}, {"tool_call_id", call->id}, {"name", call->name}});
  }

  const TemplateHabits& habits_;
  Json list_ = Json::array();
  bool last_was_recast_ = false;
};

}  // namespace

Result<MarkedText> render_conversation(const ChatTemplate& chat_template, const TemplateHabits& habits,
                                       const Conversation& conversation, Bytes most_output, Messages messages) {
  Json tools = Json::array();
  for (const Tool& tool : conversation.tools) {
    TRY_ASSIGN(tools.emplace_back(), describe(tool));
  }
  std::string system;
  for (; !messages.kept.empty() && messages.kept[0].role == Role::kSystem; messages.kept = messages.kept.subspan(1)) {
    append_paragraph(system, messages.kept[0].content);
  }
  if (!tools.empty() && !habits.lists_tools) {
    const bool has_own = habits.calls != nullptr && !habits.calls->tagged();
    append_paragraph(system, tool_instructions(tools, has_own ? *habits.calls : call_syntaxes()[0]));
    tools.clear();
  }
  MessageList list(habits);
  list.add_leading_system(system);
  list.add_all(messages.kept);
  list.add_all(messages.added);

  Json variables = {{"add_generation_prompt", true}};
  if (conversation.thinking) variables["enable_thinking"] = *conversation.thinking;
  if (conversation.thinking) variables["thinking"] = *conversation.thinking;
  if (habits.has_channels && !conversation.effort.empty()) variables["reasoning_effort"] = conversation.effort;
  // Growing an object copies its members, so the large ones are filled in last.
  variables["messages"] = nullptr;
  if (!tools.empty()) variables["tools"] = std::move(tools);
  variables["messages"] = std::move(list).take();
  return chat_template.render(variables, most_output);
}

}  // namespace plimsoll
