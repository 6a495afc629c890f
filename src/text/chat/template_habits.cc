#include "text/chat/template_habits.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "text/chat/channels.h"
#include "text/chat/reasoning_start.h"

namespace plimsoll {
namespace {

using Json = nlohmann::ordered_json;

Json message(std::string_view role, std::string_view content) { return {{"role", role}, {"content", content}}; }

// Empty if the template refuses.
std::string render(const ChatTemplate& chat_template, Json messages, bool with_tools = false) {
  Json variables = {{"messages", std::move(messages)}, {"add_generation_prompt", true}};
  if (with_tools) {
    variables["tools"] = Json::parse(R"([{"type": "function", "function": {"name": "probe", "description": "PURPOSE",
        "parameters": {"type": "object", "properties": {"key": {"type": "string", "description": ""}}}}}])");
  }
  return chat_template.probe(variables);
}

bool shows_in_order(std::string_view text, std::initializer_list<std::string_view> parts) {
  size_t at = 0;
  return std::ranges::all_of(parts, [&](std::string_view part) { return (at = text.find(part, at)) < text.size(); });
}

std::string render_calls(const ChatTemplate& chat_template, const TemplateHabits& habits, size_t count,
                         std::string_view text = "") {
  // Where any id will do, it is one that the other two forms rule out.
  constexpr std::array kIdStarts = {"call_of_any_length_", "call0000", "functions.probe:"};
  const Json content = text.empty() && habits.wants_null_content ? Json() : Json(text);
  Json messages = Json::array({message("user", "ASK"), {{"role", "assistant"}, {"content", content}}});
  for (size_t i = 0; i < count; ++i) {
    const std::string id = kIdStarts[static_cast<size_t>(habits.call_ids)] + std::to_string(i);
    const Json arguments = {{"key", "VALUE" + std::to_string(i)}};
    const Json function = {{"name", "probe"},
                           {"arguments", habits.wants_argument_text ? Json(arguments.dump(0)) : arguments}};
    messages[1]["tool_calls"].push_back({{"id", id}, {"type", "function"}, {"function", function}});
    messages.push_back({{"role", "tool"}, {"content", "RESULT"}, {"tool_call_id", id}, {"name", "probe"}});
  }
  return render(chat_template, std::move(messages), true);
}

bool shows_call(std::string_view text, const CallSyntax& syntax) {
  std::string start = std::string(syntax.open).append(syntax.head).append("probe").append(syntax.after_name);
  if (!syntax.after_name_again.empty()) start.append("probe").append(syntax.after_name_again);
  const std::string_view object_start = syntax.notation == Notation::kJson ? "{~\"" : "{~";
  start.append(syntax.tagged() ? syntax.key_open : object_start).append("key");
  for (size_t at = text.find(syntax.open); at < text.size(); at = text.find(syntax.open, at + 1)) {
    if (match_syntax(text.substr(at), start).size) return shows_in_order(text.substr(at), {"VALUE0", "RESULT"});
  }
  return false;
}

// Given the wrong kind of empty content, some templates add an empty turn or the word None, so the shortest wins.
bool find_syntax(const ChatTemplate& chat_template, TemplateHabits tried, TemplateHabits& habits) {
  size_t shortest = SIZE_MAX;
  for (const bool null_content : {false, true}) {
    tried.wants_null_content = null_content;
    const std::string text = render_calls(chat_template, tried, 1);
    const auto syntax = std::ranges::find_if(
        call_syntaxes(), [&](const auto& it) { return !it.is_written_by_caller && shows_call(text, it); });
    if (syntax == call_syntaxes().end() || text.size() >= shortest) continue;
    shortest = text.size();
    habits = tried;
    habits.calls = &*syntax;
    habits.lists_tools = shows_in_order(text, {"PURPOSE"});
    // Such a template may name the calls itself, and still show the results under the ids that it is given.
    if (shows_in_order(text, {"functions.probe:0"})) habits.call_ids = CallIds::kNameAndNumber;
  }
  return habits.calls != nullptr;
}

bool find_syntax(const ChatTemplate& chat_template, TemplateHabits& habits) {
  TemplateHabits tried = habits;
  for (const CallIds ids : {CallIds::kAny, CallIds::kNineCharacters, CallIds::kNameAndNumber}) {
    for (const bool argument_text : {false, true}) {
      tried.call_ids = ids;
      tried.wants_argument_text = argument_text;
      if (find_syntax(chat_template, tried, habits)) return true;
    }
  }
  return false;
}

void find_syntax_in_words(const ChatTemplate& chat_template, TemplateHabits& habits) {
  const auto syntax = std::ranges::find_if(
      call_syntaxes(), [&](const auto& it) { return it.is_written_by_caller && chat_template.mentions(it.open); });
  if (syntax == call_syntaxes().end()) return;
  for (const std::string_view role : {"tool", "tool_response"}) {
    const std::string text =
        render(chat_template,
               Json::array({message("user", "ASK"), message("assistant", "SAY"), message(role, "RESULT")}), true);
    if (!shows_in_order(text, {"SAY", "RESULT"})) continue;
    habits.calls = &*syntax;
    habits.lists_tools = shows_in_order(text, {"PURPOSE"});
    habits.result_role = role;
    return;
  }
}

void find_call_habits(const ChatTemplate& chat_template, TemplateHabits& habits) {
  if (!find_syntax(chat_template, habits)) return find_syntax_in_words(chat_template, habits);
  habits.takes_several_calls = shows_in_order(render_calls(chat_template, habits, 2), {"VALUE0", "VALUE1"});
  const std::string with_content = render_calls(chat_template, habits, 1, "SAY");
  habits.takes_content_with_calls = shows_call(with_content, *habits.calls);
  habits.puts_content_after_results = shows_in_order(with_content, {"RESULT", "SAY"});
}

bool find_channels(const ChatTemplate& chat_template, TemplateHabits& habits) {
  const std::string answered = render(
      chat_template, Json::array({message("user", "ASK"), message("assistant", "SAY"), message("user", "AGAIN")}));
  for (const ChannelFormat& format : channel_formats()) {
    if (!shows_in_order(answered, {format.answer, "SAY"})) continue;
    const std::string called = format.is_harmony ? "" : render_calls(chat_template, habits, 1, "SAY");
    if (!format.is_harmony && !shows_call(called, format.calls)) continue;
    habits.channels = &format;
    habits.calls = &format.calls;
    habits.lists_tools = true;
    habits.takes_several_calls = !format.is_harmony;
    habits.takes_content_with_calls = shows_in_order(called, {"SAY"});
    return true;
  }
  return false;
}

// Mistral's templates read reasoning only there. Others print a list as it is, or pass over that part.
bool wants_reasoning_part(const ChatTemplate& chat_template) {
  const auto with_answer = [&](const char* answer) {
    return render(chat_template, Json::array({message("user", "ASK"), Json::parse(answer)}));
  };
  const std::string as_part = with_answer(R"({"role": "assistant",
      "content": [{"type": "thinking", "thinking": "THOUGHT"}, {"type": "text", "text": "SAY", "unread": "LIST"}]})");
  const std::string as_field =
      with_answer(R"({"role": "assistant", "content": "SAY", "reasoning_content": "THOUGHT"})");
  return shows_in_order(as_part, {"THOUGHT", "SAY"}) && !shows_in_order(as_part, {"LIST"}) &&
         !shows_in_order(as_field, {"THOUGHT"});
}

// Mistral Nemo's template puts it into the last message, and only if that is the user's.
bool loses_system_after_answer(const ChatTemplate& chat_template) {
  const std::string text = render(
      chat_template, Json::array({message("system", "RULE"), message("user", "ASK"), message("assistant", "SAY")}));
  return !text.empty() && !shows_in_order(text, {"RULE"});
}

// One that runs out of steps or room on a single question would do so on every probe, slowly.
bool is_beyond_probing(const ChatTemplate& chat_template) {
  const Json question = {{"messages", Json::array({message("user", "ASK")})}, {"add_generation_prompt", true}};
  const Result<MarkedText> prompt = chat_template.render(question, ChatTemplate::kMostProbeBytes);
  return !prompt.ok() && prompt.error().kind == ErrorKind::kDoesNotFit;
}

}  // namespace

TemplateHabits find_habits(const ChatTemplate& chat_template) {
  const auto shows = [&](std::initializer_list<std::pair<std::string_view, std::string_view>> turns,
                         std::initializer_list<std::string_view> parts) {
    Json messages = Json::array();
    for (const auto& [role, content] : turns) messages.push_back(message(role, content));
    return shows_in_order(render(chat_template, std::move(messages)), parts);
  };
  TemplateHabits habits{.reasoning = find_reasoning_syntax(chat_template)};
  if (is_beyond_probing(chat_template)) {
    habits.takes_system = habits.takes_system_alone = habits.takes_later_system = habits.takes_repeated_roles = false;
    return habits;
  }
  habits.needs_tool_list = chat_template.needs_tool_list();
  habits.reasoning_controls = find_reasoning_controls(chat_template);
  habits.takes_system = shows({{"system", "RULE"}, {"user", "ASK"}}, {"RULE"});
  habits.takes_system_alone = shows({{"system", "RULE"}}, {"RULE"});
  habits.takes_later_system =
      shows({{"system", "RULE"}, {"user", "ASK"}, {"assistant", "SAY"}, {"system", "LATER"}, {"user", "AGAIN"}},
            {"RULE", "SAY", "LATER", "AGAIN"});
  habits.takes_repeated_roles = shows({{"user", "ASK"}, {"user", "AGAIN"}}, {"ASK", "AGAIN"});
  if (find_channels(chat_template, habits)) return habits;
  find_call_habits(chat_template, habits);
  habits.keeps_system_after_answer = !loses_system_after_answer(chat_template);
  habits.wants_reasoning_part = wants_reasoning_part(chat_template);
  return habits;
}

TemplateHabits habits_for(const ChatTemplate& chat_template, const Conversation& conversation) {
  TemplateHabits habits = chat_template.habits();
  const std::vector<ChatMessage>& messages = conversation.messages;
  const auto uses_tools = [](const ChatMessage& it) { return it.role == Role::kTool || !it.calls.empty(); };
  if (conversation.tools.empty() && std::ranges::none_of(messages, uses_tools) && habits.channels == nullptr) {
    habits.calls = nullptr;
  }
  if (std::ranges::all_of(messages, [](const ChatMessage& it) { return it.role == Role::kSystem; })) {
    habits.takes_system = habits.takes_system_alone;
  }
  const Role last = messages.empty() ? Role::kUser : messages.back().role;
  if (last == Role::kAssistant || !conversation.answer_start.empty() ||
      (last == Role::kTool && habits.calls != nullptr)) {
    habits.takes_system = habits.takes_system && habits.keeps_system_after_answer;
  }
  return habits;
}

}  // namespace plimsoll
