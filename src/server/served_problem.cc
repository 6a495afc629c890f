#include "server/served_problem.h"

#include <algorithm>

#include "reason/rounds.h"

namespace plimsoll::server {
namespace {

void write_trace(JsonWriter& json, const Trace& trace) {
  json.object().field("answer", trace.answer).list("tails");
  for (const uint32_t tail : trace.tails) json.value(tail);
  json.end().field("finish_reason", trace.finish == Finish::kLength ? "length" : "stop");
  json.field("prompt_tokens", trace.prompt_tokens).field("completion_tokens", trace.tokens.size()).end();
}

}  // namespace

ReasonSettings read_reason_settings(const Field& field, std::optional<uint32_t> max_tokens) {
  ReasonSettings settings;
  if (const Field name = field["preset"]; name.present()) {
    const Result<ReasonSettings> preset = reason_preset(name.text());
    preset.ok() ? void(settings = *preset) : name.refuse("is not known: " + preset.error().message);
  }
  const auto adopt = [&](const char* key, auto& setting) {
    if (const auto value = field[key].integer(1, UINT32_MAX)) setting = static_cast<uint32_t>(*value);
  };
  adopt("rounds", settings.rounds);
  adopt("parallel", settings.parallel);
  adopt("subsample", settings.subsample);
  adopt("chunk_tokens", settings.chunk_tokens);
  adopt("tail_tokens", settings.tail_tokens);
  adopt("width", settings.width);
  settings.auto_serial = field["auto_serial"].flag().value_or(true);
  settings.chunk_tokens = std::min(settings.chunk_tokens, max_tokens.value_or(UINT32_MAX));
  return settings;
}

Bytes ServedProblem::running_heap() const {
  return Rounds::heap_bytes(problem) + Bytes(2 * sizeof(Token)) * problem.context().total() * memory.width;
}

void ServedProblem::write_progress(JsonWriter& json) const {
  json.object("reason").field("round", round.load()).field("traces_done", traces_done.load());
  json.field("completion_tokens", tokens.load()).end();
}

void ServedProblem::write_result(JsonWriter& json) const {
  json.object("reason").field("answer", result.answer).field("votes", result.votes);
  json.field("width", memory.width).field("serial", memory.serial).list("rounds");
  for (const std::vector<Trace>& traces : result.rounds) {
    json.list();
    for (const Trace& trace : traces) write_trace(json, trace);
    json.end();
  }
  json.end().key("aggregation");
  result.aggregation ? write_trace(json, *result.aggregation) : void(json.value(nullptr));
  json.end();
}

}  // namespace plimsoll::server
