// POST /api/chat and /api/generate
#include <fmt/chrono.h>

#include <ctime>

#include "base/duration.h"
#include "base/stopwatch.h"
#include "server/api/chat_fields.h"
#include "server/api/common_fields.h"
#include "server/api/history.h"
#include "server/api/logprobs.h"
#include "server/api/ollama.h"

namespace plimsoll::server {
namespace {

constexpr const char* kLines = "application/x-ndjson";
constexpr const char* kNoImages = "is not supported; this server reads only text";

// Each piece is a line with the same form as the whole.
class OllamaWriter final : public ReplyWriter {
 public:
  explicit OllamaWriter(bool is_chat) : is_chat_(is_chat) {}

  void whole(JsonWriter& json) override {
    open_line(json, joined(Part::Kind::kAnswer), joined(Part::Kind::kReasoning));
    if (outcome().calls > 0) {
      json.list("tool_calls");
      for (const Part& part : parts()) write_call(json, part);
      json.end();
    }
    write_figures(close_message(json)).end();
  }

  void begin(JsonWriter&) override {}
  void keep_alive(JsonWriter& json) override { close_piece(open_line(json, "", "")); }

  void delta(JsonWriter& json, const Part& part, std::string_view text) override {
    if (part.kind == Part::Kind::kAnswer) close_piece(open_line(json, text, ""));
    if (part.kind == Part::Kind::kReasoning) close_piece(open_line(json, "", text));
  }

  void close(JsonWriter& json, const Part& part) override {
    if (part.kind != Part::Kind::kCall || is_cut(part)) return;
    write_call(open_line(json, "", "").list("tool_calls"), part);
    close_piece(json.end());
  }

  void end(JsonWriter& json) override { write_figures(close_message(open_line(json, "", ""))).end_line(); }

  void fail(JsonWriter& json, const Failure& failure) override {
    write_ollama_error(json.object(), failure);
    json.end_line();
  }

 private:
  JsonWriter& open_line(JsonWriter& json, std::string_view answer, std::string_view reasoning) const {
    json.object().field("model", context.model).field("created_at", ollama_time(std::time(nullptr)));
    is_chat_ ? json.object("message").field("role", "assistant").field("content", answer)
             : json.field("response", answer);
    return reasoning.empty() ? json : json.field("thinking", reasoning);
  }

  JsonWriter& close_message(JsonWriter& json) {
    if (is_chat_) json.end();
    if (scores_sent_ == scores.size()) return json;
    write_scored_tokens(json.list("logprobs"), context, scores.subspan(std::exchange(scores_sent_, scores.size())));
    return json.end();
  }

  void close_piece(JsonWriter& json) { close_message(json).field("done", false).end_line(); }

  void write_call(JsonWriter& json, const Part& part) {
    if (part.kind != Part::Kind::kCall || is_cut(part)) return;
    json.object()
        .field("id", id_of("call_", part))
        .object("function")
        .field("index", calls_++)
        .field("name", part.name);
    // White space between JSON's tokens may be a line's end, which would end this line too.
    std::string arguments = part.text.empty() ? "{}" : part.text;
    std::ranges::replace_if(arguments, [](char byte) { return byte == '\n' || byte == '\r'; }, ' ');
    json.key("arguments").raw(arguments).end().end();
  }

  JsonWriter& write_figures(JsonWriter& json) const {
    json.field("done", true).field("done_reason", ended_early() ? "length" : "stop");
    json.field("total_duration", nanoseconds(context.load_seconds + stopwatch_.seconds()));
    json.field("load_duration", nanoseconds(context.load_seconds)).field("prompt_eval_count", context.prompt_tokens);
    json.field("prompt_eval_duration", nanoseconds(outcome().prefill_seconds))
        .field("eval_count", outcome().reply_tokens);
    return json.field("eval_duration", nanoseconds(outcome().decode_seconds));
  }

  const bool is_chat_;
  const Stopwatch stopwatch_;
  uint32_t calls_ = 0;
  size_t scores_sent_ = 0;
};

// Calls need have no ids, and then a result names its tool.
void read_message(const Field& message, bool is_last, History& history) {
  Content content(message["content"]);
  if (message["images"].is_set()) {
    if (is_last) message["images"].refuse(kNoImages);
    add_paragraph("[image left out: not readable here]", content.text);
  }
  ChatMessage& read = history.add(message["role"], std::move(content));
  read.reasoning = message["thinking"].any_text();
  read.call_id = (message["tool_call_id"] | message["tool_name"]).any_text();
  message["tool_calls"].for_each([&](const Field& call) {
    const Field function = call.find("function"), name = function.find("name");
    read.calls.push_back(
        {(call.find("id") | name).any_text(), past_tool_name(name), function.find("arguments").any_text()});
  });
}

// True if there is one.
bool read_format(const Field& format, Conversation& chat) {
  if (format.is_text() && format.is_set() && format.text() != "json") format.refuse_value("use json, or a schema");
  if (!format.is_set() && !format.is_object()) return false;
  chat.response_schema = format.is_text() ? R"({"type":"object"})" : format.json();
  return true;
}

void read_options(const Field& body, bool is_chat, Task& task) {
  const Field options = body["options"];
  read_settings(options, 0, task);
  if (const auto most = options["num_predict"].integer(-2, UINT32_MAX); most > 0) task.request.max_tokens = *most;
  read_logprobs(body, task);
  task.stream = body["stream"].flag().value_or(true);
  task.writer = std::make_unique<OllamaWriter>(is_chat);
}

void read_conversation_settings(const Field& body, Conversation& chat) {
  read_chat_settings(body, chat);
  read_format(body["format"], chat);
  chat.stop = read_stops(body["options"]);
}

void read_chat(const Field& body, Task& task) {
  Conversation& chat = task.prompt.emplace<Conversation>();
  History history(chat);
  size_t left = body["messages"].size();
  body["messages"].for_each([&](const Field& message) { read_message(message, --left == 0, history); });
  history.finish(body, true);
  read_function_tools(body, chat);
  read_conversation_settings(body, chat);
  read_options(body, true, task);
}

void read_generation(const Field& body, Task& task) {
  if (body["images"].is_set()) body["images"].refuse(kNoImages);
  if (body["template"].is_set())
    body["template"].refuse("is not supported; use raw, or start the server with --chat-template");
  if (body["context"].is_set()) body["context"].refuse("is not supported; send the conversation to /api/chat");
  std::string prompt(body["prompt"].text()), system(body["system"].text());
  const bool infills = body["suffix"].is_set();
  const bool has_template = task.model->vocabulary().check_chat_template().ok();
  if (infills || body["raw"].is_set() || (!has_template && system.empty())) {
    if (!system.empty()) body["system"].refuse("does not go with raw or suffix; leave it out");
    infills ? void(task.prompt = Infill{std::move(prompt), std::string(body["suffix"].text())})
            : void(task.prompt = std::move(prompt));
    if (!read_format(body["format"], task.constraint.emplace())) task.constraint.reset();
    task.request.continues_text = task.request.stops_on_control_tokens = true;
    task.request.stop = read_stops(body["options"]);
  } else {
    Conversation& chat = task.prompt.emplace<Conversation>();
    if (!system.empty()) chat.messages.push_back({Role::kSystem, std::move(system)});
    chat.messages.push_back({Role::kUser, std::move(prompt)});
    read_conversation_settings(body, chat);
  }
  read_options(body, false, task);
}

}  // namespace

const Api kOllamaChatApi{.read = read_chat, .write_error = write_ollama_error, .stream_type = kLines};
const Api kOllamaGenerateApi{.read = read_generation, .write_error = write_ollama_error, .stream_type = kLines};

OllamaWishes read_ollama_wishes(std::string_view path, const Field& body) {
  const Field keep = body["keep_alive"];
  const OllamaWishes wishes{keep.is_text() ? parse_duration(keep.text()) : keep.number(),
                            (path == "/api/chat" && body["messages"].size() == 0) ||
                                (path == "/api/generate" && !body["prompt"].is_set() && !body["suffix"].is_set())};
  if (keep.is_text() && keep.is_set() && !wishes.keep_seconds) keep.refuse_value("use seconds, or a time such as 5m");
  return wishes;
}

void write_ollama_done(JsonWriter& json, std::string_view model, std::string_view reason) {
  json.object().field("model", model).field("created_at", ollama_time(std::time(nullptr))).field("response", "");
  json.object("message").field("role", "assistant").field("content", "").end();
  json.field("done", true).field("done_reason", reason).end_line();
}

std::string ollama_time(int64_t seconds) {
  return fmt::format("{:%FT%TZ}", fmt::gmtime(static_cast<std::time_t>(seconds)));
}

}  // namespace plimsoll::server
