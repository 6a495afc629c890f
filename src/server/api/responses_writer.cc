#include "server/api/responses_writer.h"

#include <algorithm>

#include "server/api/logprobs.h"
#include "server/preprocessor.h"

namespace plimsoll::server {
namespace {

// How an item and its events are named.
struct ItemNames {
  const char *type, *id_prefix, *events, *text_key;
  const char* content_type = nullptr;  // for an item whose text lies in a content part
};
constexpr ItemNames kReasoning{"reasoning", "rs_", "reasoning_text", "text", "reasoning_text"};
constexpr ItemNames kMessage{"message", "msg_", "output_text", "text", "output_text"};
constexpr ItemNames kFunctionCall{"function_call", "fc_", "function_call_arguments", "arguments"};
constexpr ItemNames kCustomCall{"custom_tool_call", "ctc_", "custom_tool_call_input", "input"};

class ResponsesWriter final : public ReplyWriter {
 public:
  ResponsesWriter(const Field& body, std::vector<ToolAlias> aliases)
      : tools_(body["tools"].present() ? body["tools"].json() : "[]"),
        tool_choice_(body["tool_choice"].present() ? body["tool_choice"].json() : R"("auto")"),
        parallel_calls_(body["parallel_tool_calls"].flag().value_or(true)),
        aliases_(std::move(aliases)) {}

  void whole(JsonWriter& json) override { write_result(json.object()).end(); }

  void begin(JsonWriter& json) override {
    write_pending(event(json, "created").object("response"), "in_progress").end_event();
    keep_alive(json);
  }

  void keep_alive(JsonWriter& json) override {
    write_pending(event(json, "in_progress").object("response"), "in_progress").end_event();
  }

  void open(JsonWriter& json, const Part& part) override {
    if (part.kind == Part::Kind::kCall) return;
    announce(json, part);
    write_content(item_event(json, "content_part.added", part).object("part"), part, "", {}).end_event();
  }

  void delta(JsonWriter& json, const Part& part, std::string_view text) override {
    if (part.kind != Part::Kind::kCall) text_event(json, part, ".delta", {}).field("delta", text).end_event();
  }

  void close(JsonWriter& json, const Part& part) override {
    if (is_cut(part)) return;
    const ItemNames& names = names_of(part);
    std::string storage;
    const std::string_view text = text_of(part, storage);
    const Scores own = scores_of(part, std::exchange(tokens_sent_, part.tokens_end));
    if (part.kind == Part::Kind::kCall) {
      announce(json, part);
      text_event(json, part, ".delta", {}).field("delta", text).end_event();
    }
    // Which tokens are the answer's is known only at its end.
    if (!own.empty()) text_event(json, part, ".delta", own).field("delta", "").end_event();
    text_event(json, part, ".done", own).field(names.text_key, text);
    if (&names == &kFunctionCall) write_tool_name(json, part);
    json.end_event();
    if (names.content_type) {
      write_content(item_event(json, "content_part.done", part).object("part"), part, text, own).end_event();
    }
    write_item(event(json, "output_item.done").field("output_index", items_++).object("item"), part, text, own);
    json.end_event();
  }

  void end(JsonWriter& json) override { write_result(event(json, status()).object("response")).end_event(); }

  void fail(JsonWriter& json, const Failure& failure) override {
    write_pending(event(json, "failed").object("response"), "failed");
    json.object("error").field("code", failure.code()).field("message", failure.message).end_event();
  }

  Bytes heap_bytes() const override {
    size_t bytes = tools_.capacity() + tool_choice_.capacity() + aliases_.capacity() * sizeof(ToolAlias);
    for (const ToolAlias& alias : aliases_) bytes += 3 * alias.function.size() + 96;
    return Bytes(bytes);
  }

 private:
  using Scores = std::span<const TokenLogprob>;

  // An answer's tokens are those that it ends with, less the markers before it and the end of the turn after it.
  Scores scores_of(const Part& part, size_t earliest) const {
    if (context.scores == 0 || part.kind != Part::Kind::kAnswer) return {};
    const auto bytes_of = [&](size_t token) {
      return context.vocabulary->piece(scores[token * context.scores].token).size();
    };
    size_t end = std::min<size_t>(part.tokens_end, scores.size() / context.scores);
    while (end > earliest && bytes_of(end - 1) == 0) --end;
    size_t start = end;
    for (size_t bytes = 0; start > earliest && bytes < part.text.size();) bytes += bytes_of(--start);
    return scores.subspan(start * context.scores, (end - start) * context.scores);
  }

  JsonWriter& write_logprobs(JsonWriter& json, Scores own) const {
    write_scored_tokens(json.list("logprobs"), context, own);
    return json.end();
  }

  void announce(JsonWriter& json, const Part& part) {
    write_item(event(json, "output_item.added").field("output_index", items_).object("item"), part, {}, {}).end_event();
  }

  const ToolAlias* alias_of(const Part& part) const {
    const auto found = std::ranges::find(aliases_, part.name, &ToolAlias::function);
    return found == aliases_.end() ? nullptr : &*found;
  }

  const ItemNames& names_of(const Part& part) const {
    if (part.kind != Part::Kind::kCall) return part.kind == Part::Kind::kAnswer ? kMessage : kReasoning;
    return alias_of(part) != nullptr && alias_of(part)->custom ? kCustomCall : kFunctionCall;
  }

  // A custom call that does not have the form that it was asked for is passed on as the model wrote it.
  std::string_view text_of(const Part& part, std::string& storage) const {
    if (&names_of(part) != &kCustomCall) return part.text;
    const Status read = context.preprocessor->run([&] {
      return read_json(part.text, 0, [&](const Field& arguments) { storage = arguments["input"].required().text(); });
    });
    return read.ok() ? storage : part.text;
  }

  const char* status() const { return ended_early() ? "incomplete" : "completed"; }

  JsonWriter& event(JsonWriter& json, const std::string& name) {
    const std::string type = "response." + name;
    return json.event(type).object().field("type", type).field("sequence_number", events_++);
  }

  JsonWriter& item_event(JsonWriter& json, const std::string& name, const Part& part) {
    event(json, name).field("item_id", id_of(names_of(part).id_prefix, part)).field("output_index", items_);
    return names_of(part).content_type ? json.field("content_index", 0) : json;
  }

  JsonWriter& text_event(JsonWriter& json, const Part& part, const char* suffix, Scores own) {
    item_event(json, std::string(names_of(part).events) + suffix, part);
    return part.kind == Part::Kind::kAnswer ? write_logprobs(json, own) : json;
  }

  JsonWriter& write_content(JsonWriter& json, const Part& part, std::string_view text, Scores own) const {
    json.field("type", names_of(part).content_type).field("text", text);
    return part.kind == Part::Kind::kAnswer ? write_logprobs(json.list("annotations").end(), own) : json;
  }

  void write_tool_name(JsonWriter& json, const Part& call) const {
    const ToolAlias* alias = alias_of(call);
    json.field("name", alias != nullptr ? alias->name : call.name);
    if (alias != nullptr && !alias->space.empty()) json.field("namespace", alias->space);
  }

  // With no text, the item has only begun.
  JsonWriter& write_item(JsonWriter& json, const Part& part, std::optional<std::string_view> text, Scores own) const {
    const ItemNames& names = names_of(part);
    json.field("type", names.type).field("id", id_of(names.id_prefix, part));
    json.field("status", text ? "completed" : "in_progress");
    if (part.kind == Part::Kind::kCall) {
      write_tool_name(json, part);
      return json.field("call_id", id_of("call_", part)).field(names.text_key, text.value_or(""));
    }
    (part.kind == Part::Kind::kAnswer ? json.field("role", "assistant") : json.list("summary").end()).list("content");
    if (text) write_content(json.object(), part, *text, own).end();
    return json.end();
  }

  JsonWriter& write_head(JsonWriter& json, const char* state) const {
    json.field("id", "resp_" + context.id).field("object", "response").field("created_at", context.created);
    json.field("status", state).field("model", context.model).field("parallel_tool_calls", parallel_calls_);
    return json.key("tool_choice").raw(tool_choice_).key("tools").raw(tools_);
  }

  JsonWriter& write_pending(JsonWriter& json, const char* state) const {
    return write_head(json, state).list("output").end();
  }

  JsonWriter& write_result(JsonWriter& json) const {
    write_head(json, status()).field("error", nullptr).list("output");
    size_t tokens = 0;
    for (const Part& part : parts()) {
      if (is_cut(part)) continue;
      std::string storage;
      write_item(json.object(), part, text_of(part, storage), scores_of(part, std::exchange(tokens, part.tokens_end)))
          .end();
    }
    json.end().key("incomplete_details");
    json.raw(ended_early() ? R"({"reason":"max_output_tokens"})" : "null");
    json.object("usage").field("input_tokens", context.prompt_tokens).field("output_tokens", outcome().reply_tokens);
    json.field("total_tokens", context.prompt_tokens + outcome().reply_tokens);
    json.object("input_tokens_details")
        .field("cached_tokens", outcome().cached_tokens)
        .field("cache_write_tokens", 0)
        .end();
    return json.object("output_tokens_details").field("reasoning_tokens", outcome().reasoning_tokens).end().end();
  }

  std::string tools_, tool_choice_;  // as JSON
  bool parallel_calls_;
  std::vector<ToolAlias> aliases_;
  uint64_t events_ = 0;
  uint32_t items_ = 0, tokens_sent_ = 0;  // in the items that are done
};

}  // namespace

std::unique_ptr<ReplyWriter> make_responses_writer(const Field& body, std::vector<ToolAlias> aliases) {
  return std::make_unique<ResponsesWriter>(body, std::move(aliases));
}

}  // namespace plimsoll::server
