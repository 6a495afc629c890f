// POST /v1/messages
#include "server/api/common_fields.h"

namespace plimsoll::server {
namespace {

class MessagesWriter final : public ReplyWriter {
 public:
  explicit MessagesWriter(bool thinking) : likely_first_(thinking ? Part::Kind::kReasoning : Part::Kind::kAnswer) {}

  void whole(JsonWriter& json) override {
    open_message(json.object());
    for (const Part& part : parts()) write_block(json.object(), part, part.text);
    write_ending(json.end());
    write_usage(json, outcome());
    json.end();
  }

  void begin(JsonWriter& json) override {
    open_message(event(json, "message_start").object("message")).end();
    write_usage(json.field("stop_reason", nullptr).field("stop_sequence", nullptr), Outcome());
    json.end_event();
  }

  // Clients give up on pings alone, and an empty delta needs a block: the one that is likely to come first.
  void keep_alive(JsonWriter& json) override {
    event(json, "ping").end_event();
    if (!open_kind_) open(json, {.kind = likely_first_});
    delta(json, {.kind = *open_kind_}, "");
  }

  void open(JsonWriter& json, const Part& part) override {
    if (open_kind_ == part.kind) return;
    close_block(json);
    open_kind_ = part.kind;
    write_block(event(json, "content_block_start").field("index", block_).object("content_block"), part, "");
    json.end_event();
  }

  void delta(JsonWriter& json, const Part& part, std::string_view text) override {
    event(json, "content_block_delta").field("index", block_).object("delta");
    if (part.kind == Part::Kind::kReasoning) json.field("type", "thinking_delta").field("thinking", text);
    if (part.kind == Part::Kind::kAnswer) json.field("type", "text_delta").field("text", text);
    if (part.kind == Part::Kind::kCall) json.field("type", "input_json_delta").field("partial_json", text);
    json.end_event();
  }

  void close(JsonWriter& json, const Part&) override { close_block(json); }

  void end(JsonWriter& json) override {
    close_block(json);
    write_ending(event(json, "message_delta").object("delta"));
    write_usage(json.end(), outcome());
    json.end_event();
    event(json, "message_stop").end_event();
  }

  void fail(JsonWriter& json, const Failure& failure) override {
    write_anthropic_error(json.event("error").object(), failure);
    json.end_event();
  }

 private:
  static JsonWriter& event(JsonWriter& json, const char* type) { return json.event(type).object().field("type", type); }

  JsonWriter& open_message(JsonWriter& json) const {
    json.field("id", "msg_" + context.id).field("type", "message").field("role", "assistant");
    return json.field("model", context.model).list("content");
  }

  void write_block(JsonWriter& json, const Part& part, std::string_view text) const {
    if (part.kind == Part::Kind::kReasoning) {
      json.field("type", "thinking").field("thinking", text).field("signature", "");
    } else if (part.kind == Part::Kind::kAnswer) {
      json.field("type", "text").field("text", text);
    } else {
      json.field("type", "tool_use").field("id", id_of("toolu_", part)).field("name", part.name);
      json.key("input").raw(text.empty() ? "{}" : text);
    }
    json.end();
  }

  void close_block(JsonWriter& json) {
    if (std::exchange(open_kind_, {})) event(json, "content_block_stop").field("index", block_++).end_event();
  }

  void write_ending(JsonWriter& json) const {
    const char* reason = outcome().finish == Finish::kLength ? "max_tokens"
                         : outcome().calls > 0               ? "tool_use"
                         : outcome().stop_string             ? "stop_sequence"
                                                             : "end_turn";
    json.field("stop_reason", reason).field("stop_sequence", outcome().stop_string);
  }

  void write_usage(JsonWriter& json, const Outcome& so_far) const {
    json.object("usage").field("input_tokens", context.prompt_tokens - so_far.cached_tokens);
    json.field("cache_read_input_tokens", so_far.cached_tokens).field("cache_creation_input_tokens", 0);
    json.field("output_tokens", so_far.reply_tokens).end();
  }

  Part::Kind likely_first_;
  std::optional<Part::Kind> open_kind_;
  uint32_t block_ = 0;
};

// Claude Code starts with a line that changes from turn to turn, and would leave no prefix to reuse.
std::string read_system(const Field& system) {
  std::string text = read_content(system);
  if (text.starts_with("x-anthropic-billing-header:")) text.erase(0, std::min(text.find('\n'), text.size() - 1) + 1);
  return text;
}

// Each tool result becomes a message of its own, ahead of what the user says beside it.
void read_message(const Field& message, std::vector<ChatMessage>& messages) {
  ChatMessage read{.role = read_role(message["role"])};
  const size_t before = messages.size();
  const auto read_block = [&](const Field& block) {
    const std::string_view type = block["type"].text();
    if (type == "thinking" || type == "redacted_thinking") {
      add_paragraph(block["thinking"].text(), read.reasoning);
    } else if (type == "tool_use") {
      read.calls.push_back({std::string(block["id"].text()), block["name"].name(), block["input"].json()});
    } else if (type == "tool_result") {
      messages.push_back({.role = Role::kTool,
                          .content = read_content(block["content"]),
                          .call_id = std::string(block["tool_use_id"].text())});
    } else {
      add_text_part(block, read.content);
    }
  };
  const Field content = message["content"];
  content.is_list() ? content.for_each(read_block) : add_paragraph(content.required().text(), read.content);
  if (messages.size() == before || !read.content.empty()) messages.push_back(std::move(read));
}

void read_tools(const Field& body, Conversation& chat) {
  body["tools"].for_each([&](const Field& tool) {
    if (tool["type"].present() && tool["type"].text() != "custom") return;  // one that the provider would run
    chat.tools.push_back({tool["name"].name(), std::string(tool["description"].text()), tool["input_schema"].json()});
  });
  const Field choice = body["tool_choice"];
  if (choice["type"].text() == "tool") {
    chat.tool_choice = ToolChoice::kNamed;
    chat.named_tool = choice["name"].name();
  } else {
    chat.tool_choice = choice["type"].text() == "any" ? ToolChoice::kRequired : read_tool_choice(choice["type"]);
  }
  chat.parallel_calls = choice["disable_parallel_tool_use"].flag() != true;
}

void read_messages(const Field& body, Task& task) {
  Conversation& chat = task.prompt.emplace<Conversation>();
  if (std::string system = read_system(body["system"]); !system.empty()) {
    chat.messages.push_back({.role = Role::kSystem, .content = std::move(system)});
  }
  body["messages"].required().for_each([&](const Field& message) { read_message(message, chat.messages); });
  if (!chat.messages.empty() && chat.messages.back().role == Role::kAssistant && chat.messages.back().calls.empty()) {
    chat.answer_start = std::move(chat.messages.back().content);
    chat.messages.pop_back();
  }
  read_tools(body, chat);
  const Field format = body["output_config"]["format"] | body["output_format"];
  chat.response_schema = read_response_schema(format, format["schema"]);
  chat.thinking = body["thinking"].present() && body["thinking"]["type"].text() != "disabled";
  chat.stop = read_stops(body["stop_sequences"]);
  read_settings(body, body["max_tokens"], task);
  task.writer = std::make_unique<MessagesWriter>(*chat.thinking);
}

}  // namespace

const Api kMessagesApi{read_messages, write_anthropic_error};

}  // namespace plimsoll::server
