// POST /v1/chat/completions
#include "reason/settings.h"
#include "server/api/chat_fields.h"
#include "server/api/choice_writer.h"
#include "server/api/common_fields.h"
#include "server/api/history.h"
#include "server/api/logprobs.h"

namespace plimsoll::server {
namespace {

class ChatWriter final : public ChoiceWriter {
 public:
  ChatWriter(const Field& body, bool shows_reasoning)
      : ChoiceWriter({"chatcmpl-", "chat.completion", "chat.completion.chunk"}, body),
        shows_reasoning_(shows_reasoning) {}

  void begin(JsonWriter& json) override {
    open_chunk(json).object("delta").field("role", "assistant").field("content", "").end();
    close_chunk(json);
  }

  void delta(JsonWriter& json, const Part& part, std::string_view text) override {
    if (part.kind == Part::Kind::kCall || (part.kind == Part::Kind::kReasoning && !shows_reasoning_)) return;
    open_chunk(json).object("delta").field(part.kind == Part::Kind::kAnswer ? "content" : "reasoning_content", text);
    close_chunk(json.end());
  }

  void close(JsonWriter& json, const Part& part) override {
    if (part.kind != Part::Kind::kCall || is_cut(part)) return;
    write_call(open_chunk(json).object("delta").list("tool_calls").object().field("index", calls_++), part);
    close_chunk(json.end().end().end());
  }

 private:
  void write_reply(JsonWriter& json) override {
    json.object("message").field("role", "assistant");
    const std::string answer = joined(Part::Kind::kAnswer), reasoning = joined(Part::Kind::kReasoning);
    answer.empty() && outcome().calls > 0 ? json.field("content", nullptr) : json.field("content", answer);
    if (shows_reasoning_ && !reasoning.empty()) json.field("reasoning_content", reasoning);
    if (outcome().calls > 0) {
      json.list("tool_calls");
      for (const Part& part : parts()) {
        if (part.kind == Part::Kind::kCall && !is_cut(part)) write_call(json.object(), part).end();
      }
      json.end();
    }
    json.end();
  }

  void write_nothing(JsonWriter& json) override { json.object("delta").end(); }

  void write_logprobs(JsonWriter& json, std::span<const TokenLogprob> fresh) override {
    write_scored_tokens(json.list("content"), context, fresh);
    json.end();
  }

  JsonWriter& write_call(JsonWriter& json, const Part& call) const {
    json.field("id", id_of("call_", call)).field("type", "function");
    return json.object("function").field("name", call.name).field("arguments", call.text).end();
  }

  bool shows_reasoning_;
  uint32_t calls_ = 0;
};

ToolCall read_call(const Field& id, const Field& function) {
  return {id.any_text(), past_tool_name(function.find("name")), function.find("arguments").any_text()};
}

void read_message(const Field& message, History& history) {
  ChatMessage& read = history.add(message["role"], Content(message["content"] | message["refusal"]));
  if (read.reasoning.empty()) read.reasoning = Content(message["reasoning_content"] | message["reasoning"]).text;
  // In the older form of calls, the function's name stands for an id.
  read.call_id =
      (read.role == Role::kTool ? message["tool_call_id"] | message["name"] : message["tool_call_id"]).any_text();
  if (const Field call = message["function_call"]; call.is_set())
    read.calls.push_back(read_call(call.find("name"), call));
  message["tool_calls"].for_each([&](const Field& call) {
    const Field custom = call.find("custom");
    read.calls.push_back(read_call(call.find("id"), call.find("function") | custom));
    if (custom.present()) read.calls.back().arguments = custom_arguments(custom.find("input"));
  });
}

void read_history(const Field& body, Conversation& chat) {
  History history(chat);
  bool is_prefix = false;  // DeepSeek's and Mistral's mark on a message to go on from, or Moonshot's
  body["messages"].required().for_each([&](const Field& message) {
    read_message(message, history);
    is_prefix = message["prefix"].is_set() || message["partial"].is_set();
  });
  history.finish(body, is_prefix);
}

bool shows_reasoning(const Field& body) {
  const Field format = body["reasoning_format"];
  if (format.text() == "none" || format.text() == "raw" || format.text() == "deepseek-legacy") {
    format.refuse_value("reasoning comes apart from the answer, in reasoning_content");
  }
  return format.text() != "hidden" && body["include_reasoning"].flag() != false &&
         !body["reasoning"].find("exclude").is_set();
}

void read_reason(const Field& reason, const Conversation& chat, Task& task) {
  if (!reason.present()) return;
  task.reason = read_reason_settings(reason, task.request.max_tokens);
  const std::pair<bool, const char*> others[] = {
      {!chat.tools.empty(), "tools"},
      {chat.response_schema || chat.response_pattern || !chat.response_choices.empty(), "response_format or the like"},
      {task.logprobs, "logprobs"},
      {task.choices > 1, "n"},
      {!task.request.logit_bias.empty(), "logit_bias"},
      {!task.request.stop_tokens.empty(), "stop_token_ids"},
      {chat.thinking_budget.has_value(), "a thinking budget"},
      {!chat.answer_start.empty(), "continue_final_message"}};
  for (const auto& [is_given, name] : others) {
    if (is_given) reason.refuse(std::string("does not go with ") + name + "; leave out one or the other");
  }
}

void read_chat(const Field& body, Task& task) {
  Conversation& chat = task.prompt.emplace<Conversation>();
  read_history(body, chat);
  read_function_tools(body, chat);
  read_chat_settings(body, chat);
  body["modalities"].for_each([](const Field& modality) {
    if (modality.text() != "text") modality.refuse_value("this server writes only text");
  });

  if (body["reason"].present()) task.request.sampling = never_greedy(task.request.sampling);
  read_choices(body, 1, task);
  read_settings(body, 1, task);
  read_logprobs(body, task);
  read_reason(body["reason"], chat, task);
  task.writer = std::make_unique<ChatWriter>(body, shows_reasoning(body));
}

}  // namespace

const Api kChatApi{read_chat, write_openai_error};

}  // namespace plimsoll::server
