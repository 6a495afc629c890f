// POST /v1/messages
#include "server/api/chat_fields.h"
#include "server/api/common_fields.h"
#include "server/api/history.h"

namespace plimsoll::server {
namespace {

class MessagesWriter final : public ReplyWriter {
 public:
  explicit MessagesWriter(bool thinking) : likely_first_(thinking ? Part::Kind::kReasoning : Part::Kind::kAnswer) {}

  void whole(JsonWriter& json) override {
    open_message(json.object());
    for (const Part& part : parts()) {
      if (!is_cut(part)) write_block(json.object(), part, part.text);
    }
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
    if (!open_kind_) open_block(json, {.kind = likely_first_});
    write_delta(json, "");
  }

  // A block stays open until the next begins, so that keep_alive() has one while a call is held back.
  void open(JsonWriter& json, const Part& part) override {
    if (part.kind != Part::Kind::kCall && part.kind != open_kind_) open_block(json, part);
  }

  void delta(JsonWriter& json, const Part& part, std::string_view text) override {
    if (part.kind != Part::Kind::kCall) write_delta(json, text);
  }

  void close(JsonWriter& json, const Part& part) override {
    if (part.kind != Part::Kind::kCall || is_cut(part)) return;
    open_block(json, part);
    write_delta(json, part.text);
  }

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

  void open_block(JsonWriter& json, const Part& part) {
    close_block(json);
    open_kind_ = part.kind;
    write_block(event(json, "content_block_start").field("index", block_).object("content_block"), part, "");
    json.end_event();
  }

  void write_delta(JsonWriter& json, std::string_view text) const {
    event(json, "content_block_delta").field("index", block_).object("delta");
    if (open_kind_ == Part::Kind::kReasoning) json.field("type", "thinking_delta").field("thinking", text);
    if (open_kind_ == Part::Kind::kAnswer) json.field("type", "text_delta").field("text", text);
    if (open_kind_ == Part::Kind::kCall) json.field("type", "input_json_delta").field("partial_json", text);
    json.end_event();
  }

  void close_block(JsonWriter& json) {
    if (std::exchange(open_kind_, {})) event(json, "content_block_stop").field("index", block_++).end_event();
  }

  void write_ending(JsonWriter& json) const {
    const char* reason = ended_early()           ? "max_tokens"
                         : outcome().calls > 0   ? "tool_use"
                         : outcome().stop_string ? "stop_sequence"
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
void read_system(const Field& system, History& history) {
  Content content(system);
  std::string& text = content.text;
  if (text.starts_with("x-anthropic-billing-header:")) text.erase(0, std::min(text.find('\n'), text.size() - 1) + 1);
  if (!text.empty()) history.add(Role::kSystem, std::move(content));
}

// Each tool result becomes a message of its own, ahead of what the user says beside it.
void read_message(const Field& message, History& history) {
  Content said;
  std::vector<ToolCall> calls;
  bool has_results = false;
  const auto read_block = [&](const Field& block) {
    const std::string type = block.find("type").any_text();
    if (type == "tool_use") {
      calls.push_back({block["id"].any_text(), past_tool_name(block["name"]), block["input"].any_text()});
    } else if (type == "tool_result") {
      ChatMessage& result = history.add_result(block["tool_use_id"], block["content"]);
      if (block["is_error"].is_set()) result.content.insert(0, "[error] ");
      has_results = true;
    } else {
      said.add_part(block);
    }
  };
  const Field content = message["content"];
  content.is_list() ? content.for_each(read_block) : read_block(content);
  if (has_results && said.text.empty() && calls.empty()) return;
  history.add(message["role"], std::move(said)).calls = std::move(calls);
}

void read_tools(const Field& body, Conversation& chat) {
  ProviderTools provided;
  body["tools"].for_each([&](const Field& tool) {
    if (tool["type"].present() && tool["type"].text() != "custom") return provided.add(tool["type"]);
    Tool& added = add_tool(tool, tool["name"].name(), tool["input_schema"].json(), chat);
    if (const Field examples = tool["input_examples"]; examples.is_set()) {
      add_paragraph("Examples of its input: " + examples.json(), added.description);
    }
  });
  const Field choice = body["tool_choice"];
  if (choice["type"].text() == "tool") {
    chat.tool_choice = ToolChoice::kNamed;
    chat.named_tool = choice["name"].name();
  } else {
    chat.tool_choice = read_tool_choice(choice["type"]);
  }
  chat.parallel_calls = choice["disable_parallel_tool_use"].flag() != true;
  provided.finish(chat);
}

void read_messages(const Field& body, Task& task) {
  Conversation& chat = task.prompt.emplace<Conversation>();
  History history(chat);
  read_system(body["system"], history);
  body["messages"].required().for_each([&](const Field& message) { read_message(message, history); });
  history.finish(body, true);
  read_tools(body, chat);
  read_chat_settings(body, chat);
  if (!chat.thinking) chat.thinking = chat.thinking_budget > 0U;
  read_settings(body, 0, task);
  for (const char* key : {"logprobs", "top_logprobs"}) {
    if (body[key].is_set()) body[key].refuse("has no place in this API's replies; use /v1/chat/completions");
  }
  task.writer = std::make_unique<MessagesWriter>(*chat.thinking);
}

}  // namespace

const Api kMessagesApi{read_messages, write_anthropic_error};

}  // namespace plimsoll::server
