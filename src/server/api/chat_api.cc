// POST /v1/chat/completions
#include "reason/settings.h"
#include "server/api/choice_writer.h"
#include "server/api/common_fields.h"

namespace plimsoll::server {
namespace {

class ChatWriter final : public ChoiceWriter {
 public:
  explicit ChatWriter(const Field& body)
      : ChoiceWriter({"chatcmpl-", "chat.completion", "chat.completion.chunk"}, body) {}

  void begin(JsonWriter& json) override {
    open_chunk(json).object("delta").field("role", "assistant").field("content", "").end();
    close_chunk(json);
  }

  void open(JsonWriter& json, const Part& part) override {
    if (part.kind != Part::Kind::kCall) return;
    open_chunk(json).object("delta").list("tool_calls").object().field("index", calls_++);
    write_call(json, part, "");
    close_chunk(json.end().end().end());
  }

  void delta(JsonWriter& json, const Part& part, std::string_view text) override {
    open_chunk(json).object("delta");
    if (part.kind == Part::Kind::kCall) {
      json.list("tool_calls").object().field("index", calls_ - 1);
      json.object("function").field("arguments", text).end().end().end();
    } else {
      json.field(part.kind == Part::Kind::kAnswer ? "content" : "reasoning_content", text);
    }
    close_chunk(json.end());
  }

 private:
  void write_reply(JsonWriter& json) override {
    json.object("message").field("role", "assistant");
    const std::string answer = joined(Part::Kind::kAnswer), reasoning = joined(Part::Kind::kReasoning);
    answer.empty() && outcome().calls > 0 ? json.field("content", nullptr) : json.field("content", answer);
    if (!reasoning.empty()) json.field("reasoning_content", reasoning);
    if (outcome().calls > 0) {
      json.list("tool_calls");
      for (const Part& part : parts()) {
        if (part.kind == Part::Kind::kCall) write_call(json.object(), part, part.text).end();
      }
      json.end();
    }
    json.end();
  }

  void write_nothing(JsonWriter& json) override { json.object("delta").end(); }

  void write_logprobs(JsonWriter& json, std::span<const TokenLogprob> fresh) override {
    json.list("content");
    for (size_t i = 0; i < fresh.size(); i += context.scores) {
      write_score(json.object(), fresh[i]).list("top_logprobs");
      for (const TokenLogprob& other : fresh.subspan(i + 1, context.scores - 1)) {
        if (other.token >= 0) write_score(json.object(), other).end();
      }
      json.end().end();
    }
    json.end();
  }

  JsonWriter& write_score(JsonWriter& json, const TokenLogprob& score) const {
    json.field("token", token_name(score.token)).field("id", score.token).field("logprob", score.logprob).list("bytes");
    for (const char byte : context.vocabulary->piece(score.token)) json.value(static_cast<uint8_t>(byte));
    return json.end();
  }

  JsonWriter& write_call(JsonWriter& json, const Part& call, std::string_view arguments) const {
    json.field("id", id_of("call_", call)).field("type", "function");
    return json.object("function").field("name", call.name).field("arguments", arguments).end();
  }

  std::string joined(Part::Kind kind) const {
    size_t size = 0;
    for (const Part& part : parts()) size += part.kind == kind ? part.text.size() : 0;
    std::string text;
    text.reserve(size);
    for (const Part& part : parts()) text += part.kind == kind ? part.text : std::string_view();
    return text;
  }

  uint32_t calls_ = 0;
};

ChatMessage read_message(const Field& message) {
  ChatMessage read{.role = read_role(message["role"]),
                   .content = read_content(message["content"]),
                   .reasoning = std::string((message["reasoning_content"] | message["reasoning"]).text()),
                   .call_id = std::string(message["tool_call_id"].text())};
  message["tool_calls"].for_each([&](const Field& call) {
    const Field arguments = call["function"]["arguments"];
    read.calls.push_back({std::string(call["id"].text()), call["function"]["name"].name(),
                          arguments.is_text() ? std::string(arguments.text()) : arguments.json()});
  });
  return read;
}

void read_tools(const Field& body, Conversation& chat) {
  if (body["functions"].size() > 0) body["functions"].refuse("is not supported; use tools");
  body["tools"].for_each([&](const Field& tool) {
    if (tool["type"].present() && tool["type"].text() != "function") tool["type"].refuse_value("use function");
    const Field function = tool["function"];
    chat.tools.push_back(
        {function["name"].name(), std::string(function["description"].text()), function["parameters"].json()});
  });
  if (const Field choice = body["tool_choice"]; choice.is_text() || !choice.present()) {
    chat.tool_choice = read_tool_choice(choice);
  } else {
    chat.tool_choice = ToolChoice::kNamed;
    chat.named_tool = choice["function"]["name"].name();
  }
  chat.parallel_calls = body["parallel_tool_calls"].flag().value_or(true);
}

void read_reason(const Field& reason, const Conversation& chat, Task& task) {
  if (!reason.present()) return;
  task.reason = read_reason_settings(reason, task.request.max_tokens);
  if (!chat.tools.empty() || chat.response_schema || task.logprobs) {
    reason.refuse("does not go with tools, response_format or logprobs; leave out one or the other");
  }
}

void read_chat(const Field& body, Task& task) {
  Conversation& chat = task.prompt.emplace<Conversation>();
  body["messages"].required().for_each([&](const Field& message) { chat.messages.push_back(read_message(message)); });
  read_tools(body, chat);
  const Field format = body["response_format"];
  chat.response_schema = read_response_schema(format, format["json_schema"]["schema"]);
  chat.thinking = (body["chat_template_kwargs"]["enable_thinking"] | body["enable_thinking"]).flag();
  read_effort(body["reasoning_effort"] | body["chat_template_kwargs"]["reasoning_effort"], chat);
  chat.stop = read_stops(body["stop"]);
  body["modalities"].for_each([](const Field& modality) {
    if (modality.text() != "text") modality.refuse_value("this server writes only text");
  });

  if (body["reason"].present()) task.request.sampling = never_greedy(task.request.sampling);
  read_settings(body, body["max_completion_tokens"] | body["max_tokens"], task);
  task.request.top_logprobs = body["top_logprobs"].integer(0, kMostTopLogprobs).value_or(0);
  task.logprobs = body["logprobs"].flag().value_or(false) || task.request.top_logprobs > 0;
  read_reason(body["reason"], chat, task);
  task.writer = std::make_unique<ChatWriter>(body);
}

}  // namespace

const Api kChatApi{read_chat, write_openai_error};

}  // namespace plimsoll::server
