#include "text/chat/message_list.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "base/mended_json.h"
#include "text/chat/json_text.h"

namespace plimsoll {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kNoText = "(empty)";
constexpr std::string_view kNoResult = "(no result)";
constexpr std::string_view kOpenResult = "<tool_response>";
constexpr std::string_view kChannelTag = "<|channel|>";
constexpr std::string_view kIdDigits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
constexpr size_t kShortIdSize = 9;

bool is_blank(std::string_view text) { return text.find_first_not_of(kWhiteSpace) == std::string_view::npos; }

std::string_view argument_text(const ToolCall& call) {
  return is_blank(call.arguments) ? "{}" : std::string_view(call.arguments);
}

// Clients send back whatever a model once wrote, and templates cannot do without an object.
Json arguments_of(const ToolCall& call) {
  Result<Json> parsed = parse_json_text(mended_json_with_every_digit(std::string(argument_text(call))), "");
  return parsed.ok() && parsed->is_object() ? *std::move(parsed) : Json::object({{"arguments", call.arguments}});
}

// A new id depends on the call's place alone, so later turns leave the prompt's start as it was.
std::string id_in_form(CallIds form, const ToolCall& call, uint64_t place) {
  const std::string_view id = call.id;
  if (form == CallIds::kNameAndNumber) {
    const std::string start = "functions." + call.name + ":";
    const bool fits = id.starts_with(start) && id.size() > start.size() &&
                      id.find_first_not_of(kIdDigits.substr(0, 10), start.size()) == std::string_view::npos;
    return fits ? call.id : start + std::to_string(place);
  }
  const bool is_short = id.size() == kShortIdSize && id.find_first_not_of(kIdDigits) == std::string_view::npos;
  return form == CallIds::kAny || is_short ? call.id : fmt::format("call{:05}", place % 100'000);
}

// For each call its result or null, and after those the results that answer no call. A result without an id answers
// the first call that has none yet.
std::vector<const ChatMessage*> match_results(std::span<const ToolCall> calls, std::span<const ChatMessage> results) {
  std::vector<const ChatMessage*> matched(calls.size());
  for (const ChatMessage& result : results) {
    size_t index = 0;
    const auto answers = [&](const ToolCall& call) { return result.call_id.empty() || result.call_id == call.id; };
    while (index < calls.size() && (matched[index] != nullptr || !answers(calls[index]))) ++index;
    (index < calls.size() ? matched[index] : matched.emplace_back()) = &result;
  }
  return matched;
}

// gpt-oss's template refuses an assistant's text that spells the header of a message.
std::string without_headers(std::string_view text) {
  std::string spaced;
  for (size_t at = text.find(kChannelTag); at != std::string_view::npos; at = text.find(kChannelTag)) {
    spaced.append(text.substr(0, at + kChannelTag.size())) += ' ';
    text.remove_prefix(at + kChannelTag.size());
  }
  return spaced.append(text);
}

std::string& text_of(Json& message, const char* key = "content") {
  Json& text = message[key];
  if (text.is_null()) text = "";
  return text.get_ref<std::string&>();
}

void move_reasoning_into_content(Json& message) {
  if (!message.contains("reasoning_content")) return;
  Json parts = Json::array();
  parts.push_back({{"type", "thinking"}, {"thinking", std::move(message["reasoning_content"])}});
  if (!text_of(message).empty()) parts.push_back({{"type", "text"}, {"text", std::move(message["content"])}});
  message.erase("reasoning_content");
  message["content"] = std::move(parts);
}

class MessageList {
 public:
  MessageList(const TemplateHabits& habits, HistoryShape shape)
      : habits_(habits), is_regular_(shape != HistoryShape::kAsSent), is_plain_(shape == HistoryShape::kPlain) {}

  void add_leading_system(std::string_view text) {
    const bool recast = !habits_.takes_system || is_plain_;
    if (!text.empty()) add_plain(recast ? "user" : "system", text, recast);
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
        add_result_as_text(message.content);
      } else {
        const bool recast = message.role == Role::kSystem && (!habits_.takes_later_system || is_regular_);
        add_plain(message.role == Role::kUser || recast ? "user" : "system", message.content, recast);
      }
    }
  }

  Json take() && {
    if (is_regular_) make_regular();
    if (habits_.wants_reasoning_part && !is_plain_) std::ranges::for_each(list_, move_reasoning_into_content);
    return std::move(list_);
  }

 private:
  bool shows_calls() const { return habits_.calls != nullptr && !is_plain_; }
  bool is_harmony() const { return habits_.channels != nullptr && habits_.channels->is_harmony; }
  bool ends_with(std::string_view role) const { return !list_.empty() && list_.back()["role"] == role; }
  bool ends_with_plain(std::string_view role) const { return ends_with(role) && !list_.back().contains("tool_calls"); }
  bool has_only_system() const { return list_.empty() || ends_with("system"); }

  void push(std::string_view role, std::string_view content) {
    if (is_regular_ && role == "assistant" && has_only_system()) push("user", "");
    if (is_regular_ && role == "user" && ends_with("tool")) push("assistant", "");
    list_.push_back({{"role", role}, {"content", content}});
  }

  // One that was `recast` from another role joins its neighbours.
  void add_plain(std::string_view role, std::string_view content, bool recast) {
    const bool joins =
        std::exchange(last_was_recast_, recast) || recast || !habits_.takes_repeated_roles || is_regular_;
    if (joins && ends_with_plain(role)) return append_paragraph(text_of(list_.back()), content);
    push(role, content);
  }

  // Most templates show no ids, so the results are put in the order of their calls, and a gap among them is filled.
  void add_assistant(const ChatMessage& message, std::span<const ChatMessage> results) {
    const std::span<const ToolCall> calls = message.calls;
    const std::vector<const ChatMessage*> matched = match_results(calls, results);
    const std::span<const ChatMessage* const> answers = std::span(matched).first(calls.size());
    const bool fills_gaps = is_regular_ || std::ranges::any_of(answers, [](auto* it) { return it != nullptr; });
    const size_t group = habits_.takes_several_calls ? calls.size() : std::min<size_t>(calls.size(), 1);
    const char* key = is_harmony() ? "thinking" : "reasoning_content";
    const bool has_one_text = habits_.channels != nullptr ? !habits_.takes_content_with_calls
                                                          : habits_.puts_content_after_results && shows_calls();
    if (has_one_text && !calls.empty()) {
      // Beside a call there is room for one text, which is shown as reasoning.
      std::string text = message.reasoning;
      append_paragraph(text, message.content);
      add_calls("", calls.first(group), calls_);
      if (!text.empty()) append_paragraph(text_of(list_.back(), key), text);
    } else {
      add_calls(message.content, calls.first(group), calls_);
      if (!message.reasoning.empty()) append_paragraph(text_of(list_.back(), key), message.reasoning);
    }
    for (size_t i = 0; i < calls.size(); ++i, ++calls_) {
      if (i >= group) add_calls("", calls.subspan(i, 1), calls_);
      if (answers[i] != nullptr || fills_gaps)
        add_result(answers[i] != nullptr ? answers[i]->content : kNoResult, calls[i]);
    }
    for (const ChatMessage* result : std::span(matched).subspan(calls.size())) add_result_as_text(result->content);
  }

  void add_calls(std::string content, std::span<const ToolCall> calls, uint64_t place) {
    if (!shows_calls() || calls.empty()) {
      for (const ToolCall& call : calls) {
        append_paragraph(content, write_call(call_syntaxes()[0], call.name, argument_text(call)), "\n");
      }
      return add_plain("assistant", content, false);
    }
    if (habits_.calls->is_written_by_caller) return add_calls_as_content(content, calls);
    if (!habits_.takes_content_with_calls) content.clear();
    // Templates that count turns take a text and the calls after it for two turns of the assistant.
    if (is_regular_ && ends_with_plain("assistant") && !is_harmony()) {
      append_paragraph(text_of(list_.back()), content);
      if (!habits_.takes_content_with_calls) text_of(list_.back()).clear();
    } else {
      push("assistant", content);
    }
    Json& turn = list_.back();
    if (habits_.wants_null_content && text_of(turn).empty()) turn["content"] = nullptr;
    for (const ToolCall& call : calls) {
      Json function = {{"name", call.name}, {"arguments", nullptr}};
      function["arguments"] = habits_.wants_argument_text ? Json(argument_text(call)) : arguments_of(call);
      const std::string id = id_in_form(habits_.call_ids, call, place++);
      turn["tool_calls"].push_back({{"id", id}, {"type", "function"}, {"function", std::move(function)}});
    }
  }

  // The opening is a control token, and the model begins a turn with it.
  void add_calls_as_content(std::string_view content, std::span<const ToolCall> calls) {
    if (!content.empty()) add_plain("assistant", content, false);
    std::vector<WrittenCall> written;
    written.reserve(calls.size());
    for (const ToolCall& call : calls) written.push_back({call.name, argument_text(call)});
    push("assistant", "");
    list_.back()["content"] =
        ChatTemplate::with_trusted_start(write_calls(*habits_.calls, written), habits_.calls->open.size());
    list_.back()["tool_calls"] = Json::array();
  }

  void add_result(std::string_view content, const ToolCall& call) {
    if (!shows_calls()) return add_result_as_text(content);
    const std::string id = id_in_form(habits_.call_ids, call, calls_);
    list_.push_back({{"role", habits_.result_role}, {"content", content}, {"tool_call_id", id}, {"name", call.name}});
  }

  void add_result_as_text(std::string_view content) {
    add_plain("user", fmt::format("{}\n{}\n</tool_response>", kOpenResult, content), true);
  }

  void make_regular() {
    if (has_only_system() || (is_plain_ && ends_with("assistant"))) push("user", "");
    for (Json& message : list_) {
      if (!message.contains("tool_calls") && is_blank(text_of(message))) message["content"] = kNoText;
      if (!is_harmony() || message["role"] != "assistant") continue;
      for (const char* key : {"content", "thinking"}) {
        if (message.contains(key)) message[key] = without_headers(text_of(message, key));
      }
    }
    // Qwen's templates want a question, and take whatever begins as a result does for a result.
    std::string& question = text_of(list_[list_[0]["role"] == "system" ? 1 : 0]);
    if (question.find(kOpenResult) == question.find_first_not_of(kWhiteSpace)) {
      question.insert(0, std::string(kNoText) + "\n\n");
    }
  }

  const TemplateHabits& habits_;
  const bool is_regular_;
  const bool is_plain_;
  Json list_ = Json::array();
  uint64_t calls_ = 0;  // before the one whose result comes next
  bool last_was_recast_ = false;
};

}  // namespace

Json list_messages(std::string_view system, Messages messages, const TemplateHabits& habits, HistoryShape shape) {
  MessageList list(habits, shape);
  list.add_leading_system(system);
  list.add_all(messages.kept);
  list.add_all(messages.added);
  return std::move(list).take();
}

void append_paragraph(std::string& text, std::string_view more, std::string_view separator) {
  if (!text.empty() && !more.empty()) text += separator;
  text += more;
}

}  // namespace plimsoll
