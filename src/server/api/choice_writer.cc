#include "server/api/choice_writer.h"

namespace plimsoll::server {

ChoiceWriter::ChoiceWriter(Names names, const Field& body)
    : names_(names), usage_chunk_(body["stream_options"]["include_usage"].flag().value_or(false)) {}

void ChoiceWriter::whole(JsonWriter& json) {
  if (context.choice == 0) open_envelope(json, names_.whole);
  write_reply(json.object().field("index", context.choice));
  if (!is_last()) return end_choice(json, finish_reason());
  close_last_choice(json);
  write_usage(json);
  json.end();
}

void ChoiceWriter::keep_alive(JsonWriter& json) {
  write_nothing(open_chunk(json));
  close_choice(json, {});
  if (context.problem != nullptr) context.problem->write_progress(json);
  json.end_event();
}

void ChoiceWriter::end(JsonWriter& json) {
  write_nothing(open_chunk(json));
  close_last_choice(json);
  if (!is_last()) return json.end_event();
  if (usage_chunk_) {
    json.end_event();
    open_envelope(json.event(), names_.chunk).end();
  }
  write_usage(json);
  json.end_event();
  json.event().raw("[DONE]").end_event();
}

void ChoiceWriter::fail(JsonWriter& json, const Failure& failure) {
  write_openai_error(json.event().object(), failure);
  json.end_event();
}

JsonWriter& ChoiceWriter::open_envelope(JsonWriter& json, const char* object) {
  json.object().field("id", names_.id_prefix + context.id).field("object", object);
  return json.field("created", context.created).field("model", context.model).list("choices");
}

JsonWriter& ChoiceWriter::open_chunk(JsonWriter& json) {
  return open_envelope(json.event(), names_.chunk).object().field("index", context.choice);
}

void ChoiceWriter::close_chunk(JsonWriter& json) {
  close_choice(json, {});
  json.end_event();
}

void ChoiceWriter::close_choice(JsonWriter& json, std::optional<const char*> reason) {
  end_choice(json, reason);
  json.end();
}

void ChoiceWriter::end_choice(JsonWriter& json, std::optional<const char*> reason) {
  if (scores_sent_ == scores.size()) {
    json.field("logprobs", nullptr);
  } else {
    write_logprobs(json.object("logprobs"), scores.subspan(std::exchange(scores_sent_, scores.size())));
    json.end();
  }
  json.field("finish_reason", reason).end();
}

void ChoiceWriter::close_last_choice(JsonWriter& json) {
  close_choice(json, finish_reason());
  if (context.problem != nullptr) context.problem->write_result(json);
}

void ChoiceWriter::write_usage(JsonWriter& json) const {
  uint64_t prompt = 0, cached = 0, reply = 0, reasoning = 0;
  for (const ReplyContext* each = &context; each != nullptr; each = each->previous) {
    const Outcome& its = each->transcript->outcome;
    prompt += each->repeats_prompt ? 0 : each->prompt_tokens;
    cached += each->repeats_prompt ? 0 : its.cached_tokens;
    reply += its.reply_tokens;
    reasoning += its.reasoning_tokens;
  }
  json.object("usage")
      .field("prompt_tokens", prompt)
      .field("completion_tokens", reply)
      .field("total_tokens", prompt + reply);
  json.object("prompt_tokens_details").field("cached_tokens", cached).end();
  json.object("completion_tokens_details").field("reasoning_tokens", reasoning).end().end();
}

const char* ChoiceWriter::finish_reason() const {
  return ended_early() ? "length" : outcome().calls > 0 ? "tool_calls" : "stop";
}

}  // namespace plimsoll::server
