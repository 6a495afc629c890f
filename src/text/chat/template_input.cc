#include "text/chat/template_input.h"

#include <nlohmann/json.hpp>

#include <optional>
#include <utility>

#include "base/errors.h"
#include "base/mended_json.h"
#include "text/chat/json_text.h"

namespace plimsoll {
namespace {

using Json = nlohmann::ordered_json;

// Follows a begun answer, to be found in the prompt. It also keeps templates from trimming the answer's last space.
constexpr std::string_view kCutMark = "THE_ANSWER_GOES_ON";

Result<Json> describe(const Tool& tool) {
  TRY_ASSIGN(Json parameters, parse_json_text(tool.parameters.empty() ? R"({"type":"object","properties":{}})"
                                                                      : mended_json(tool.parameters),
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
  const bool is_json = syntax.notation == Notation::kJson;
  text.append("</tools>\n\nTo call one, write its name and its arguments").append(is_json ? ", a JSON object," : "");
  return text + " like this:\n" +
         write_call(syntax, "tool_name", is_json ? R"({"parameter": "value"})" : R"({parameter:<|"|>value<|"|>})") +
         "\nIts result will then be given to you.";
}

Result<Json> own_arguments(const Conversation& conversation) {
  if (conversation.template_arguments.empty()) return Json::object();
  TRY_ASSIGN(Json arguments, parse_json_text(mended_json(conversation.template_arguments), "the template's arguments"));
  if (!arguments.is_object()) return bad_usage("the template's arguments must be a JSON object");
  for (const char* name : {"messages", "tools", "add_generation_prompt", "bos_token", "eos_token"}) {
    if (arguments.contains(name)) {
      return bad_usage(
          "the template's arguments cannot set {}, which comes from the request or the model; leave it out", name);
    }
  }
  return arguments;
}

// All but the messages and the tools. The caller's own arguments are the more exact, so they win.
Result<Json> settings_of(const TemplateHabits& habits, const Conversation& conversation) {
  if (!conversation.effort.empty() && !is_effort_level(conversation.effort)) {
    return bad_usage("the reasoning effort is {:?}; use minimal, low, medium, high, xhigh or max",
                     conversation.effort.substr(0, 60));
  }
  TRY_ASSIGN(Json variables, own_arguments(conversation));
  for (const TemplateSetting& setting : reasoning_settings(habits.reasoning_controls, conversation)) {
    std::visit([&](const auto& value) { variables.emplace(std::string(setting.name), value); }, setting.value);
  }
  return variables;
}

Result<MarkedText> cut_at_mark(MarkedText prompt) {
  for (; !prompt.empty(); prompt.pop_back()) {
    const size_t at = prompt.back().text.rfind(kCutMark);
    if (at == std::string::npos) continue;
    prompt.back().text.resize(at);
    if (at == 0) prompt.pop_back();
    return prompt;
  }
  return bad_usage(
      "the chat template does not show the assistant's last message, so it cannot be continued; end with a user "
      "message");
}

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
  TRY_ASSIGN(Json variables, settings_of(habits, conversation));
  // Only the template knows what stands between the opening of a turn and its answer, so it renders a begun one.
  const bool continues = !conversation.answer_start.empty() && messages.added.empty();
  ChatMessage begun;
  if (continues) {
    begun = {Role::kAssistant, conversation.answer_start + std::string(kCutMark), conversation.answer_reasoning};
    messages.added = {&begun, 1};
  }
  variables["add_generation_prompt"] = !continues;
  // Growing an object copies its members, so the large ones are filled in last.
  variables["messages"] = nullptr;
  if (!tools.empty() || habits.needs_tool_list) variables["tools"] = std::move(tools);

  std::optional<Error> refusal;
  for (const HistoryShape shape : {HistoryShape::kAsSent, HistoryShape::kRegular, HistoryShape::kPlain}) {
    variables["messages"] = nullptr;  // two lists at once would pass the planned heap
    variables["messages"] = list_messages(system, messages, habits, shape);
    Result<MarkedText> prompt = chat_template.render(variables, most_output);
    if (prompt.ok() && continues) prompt = cut_at_mark(*std::move(prompt));
    if (prompt.ok() || prompt.error().kind == ErrorKind::kDoesNotFit) return prompt;
    if (!refusal) refusal = prompt.error();
  }
  return *refusal;
}

}  // namespace plimsoll
