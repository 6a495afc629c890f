// POST /infill, as llama.cpp has it.
#include "server/api/common_fields.h"

namespace plimsoll::server {
namespace {

class InfillWriter final : public ReplyWriter {
 public:
  void whole(JsonWriter& json) override { write_last(json.object(), joined(Part::Kind::kAnswer)).end(); }
  void begin(JsonWriter&) override {}
  void keep_alive(JsonWriter& json) override { write_piece(json, ""); }
  void delta(JsonWriter& json, const Part&, std::string_view text) override { write_piece(json, text); }
  void end(JsonWriter& json) override { write_last(json.event().object(), "").end_event(); }
  void fail(JsonWriter& json, const Failure& failure) override {
    write_openai_error(json.event().object(), failure);
    json.end_event();
  }

 private:
  static void write_piece(JsonWriter& json, std::string_view text) {
    json.event().object().field("content", text).field("stop", false).end_event();
  }

  JsonWriter& write_last(JsonWriter& json, std::string_view text) const {
    const Finish finish = outcome().finish;
    json.field("content", text).field("stop", true).field("model", context.model).field("truncated", false);
    json.field("stop_type", finish == Finish::kLength ? "limit" : finish == Finish::kStopString ? "word" : "eos");
    json.field("tokens_predicted", outcome().reply_tokens).field("tokens_evaluated", context.prompt_tokens);
    return json.field("tokens_cached", outcome().cached_tokens);
  }
};

void read_infill(const Field& body, Task& task) {
  Infill& infill = task.prompt.emplace<Infill>();
  infill.prefix = std::string(body["input_prefix"].required().text()).append(body["prompt"].text());
  infill.suffix = body["input_suffix"].required().text();
  body["input_extra"].for_each([&](const Field& file) {
    infill.other_files.emplace_back(file["filename"].text(), file["text"].required().text());
  });
  if (body["n_probs"].is_set()) body["n_probs"].refuse("is not supported here; use suffix on /v1/completions");
  if (!read_constraint(body, task.constraint.emplace())) task.constraint.reset();
  task.request.continues_text = true;
  task.request.stop = read_stops(body);
  read_settings(body, 0, task);
  task.writer = std::make_unique<InfillWriter>();
}

}  // namespace

const Api kInfillApi{read_infill, write_openai_error};

}  // namespace plimsoll::server
