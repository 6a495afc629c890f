// POST /v1/completions
#include <algorithm>
#include <cmath>

#include "base/utf8.h"
#include "server/api/choice_writer.h"
#include "server/api/common_fields.h"
#include "server/api/logprobs.h"

namespace plimsoll::server {
namespace {

constexpr uint32_t kDefaultMaxTokens = 16;  // as at OpenAI

class CompletionWriter final : public ChoiceWriter {
 public:
  explicit CompletionWriter(const Field& body) : ChoiceWriter({"cmpl-", "text_completion", "text_completion"}, body) {}

  void start_with(std::string prompt) override { echo_ = std::move(prompt); }
  Bytes heap_bytes() const override { return Bytes(echo_ ? echo_->capacity() : 0); }

  void begin(JsonWriter& json) override { close_chunk(open_chunk(json).field("text", echoed())); }
  void delta(JsonWriter& json, const Part&, std::string_view text) override {
    close_chunk(open_chunk(json).field("text", text));
  }

 private:
  void write_reply(JsonWriter& json) override {
    json.key("text").joined({echoed(), parts().empty() ? std::string_view() : parts().front().text});
  }
  void write_nothing(JsonWriter& json) override { json.field("text", ""); }

  void write_logprobs(JsonWriter& json, std::span<const TokenLogprob> fresh) override {
    const auto column = [&](const char* name, FunctionRef<void(std::span<const TokenLogprob>)> write) {
      json.list(name);
      for (size_t i = 0; i < fresh.size(); i += context.scores) write(fresh.subspan(i, context.scores));
      json.end();
    };
    column("tokens", [&](auto row) { json.value(token_name(*context.vocabulary, row[0].token)); });
    column("token_ids", [&](auto row) { json.value(row[0].token); });
    column("token_logprobs", [&](auto row) { json.value(row[0].logprob); });
    column("top_logprobs", [&](auto row) {
      if (std::isnan(row[0].logprob)) return void(json.value(nullptr));
      json.object();
      for (const TokenLogprob& other : row.subspan(1)) {
        if (other.token >= 0) json.field(token_name(*context.vocabulary, other.token), other.logprob);
      }
      json.end();
    });
    column("text_offset", [&](auto row) { json.value(next_offset(row[0].token)); });
  }

  std::string_view echoed() const { return echo_ ? *echo_ : std::string_view(); }

  // In characters of the text that is returned.
  size_t next_offset(Token token) {
    const size_t index = tokens_++;
    if (echo_ && index == context.prompt_tokens) characters_ = count_characters(*echo_);
    std::string text(context.vocabulary->piece(token));
    if (echo_ && index < context.prompt_tokens) {
      // The tokenizer may have added a BOS or a space that the prompt's text lacks.
      const std::string_view rest = echoed().substr(std::min(echo_bytes_, echo_->size()));
      if (text.empty()) text = context.vocabulary->spelling(token);
      if (!rest.starts_with(text) && context.vocabulary->piece(token).empty()) text.clear();
      if (text.starts_with(' ') && !rest.starts_with(' ')) text.erase(0, 1);
      echo_bytes_ += text.size();
    }
    return std::exchange(characters_, characters_ + count_first_bytes(text));
  }

  std::optional<std::string> echo_;
  size_t tokens_ = 0, characters_ = 0, echo_bytes_ = 0;  // whose offsets have been written
};

void read_prompt(const Field& body, Task& task) {
  const Field all = body["prompt"];
  const bool are_several = all.at(0).is_text() || all.at(0).is_list();
  read_choices(body, are_several ? all.size() : 1, task);
  const Field prompt = are_several ? all.at(task.choice / task.replies) : all;
  if (const std::string_view suffix = body["suffix"].text(); !suffix.empty()) {
    if (body["echo"].is_set()) body["suffix"].refuse("does not go with echo; leave out one or the other");
    task.prompt = Infill{std::string(prompt.required().text()), std::string(suffix)};
  } else if (prompt.is_list()) {
    task.prompt = prompt.tokens();
  } else {
    task.prompt = std::string(prompt.required().text());
  }
}

void read_completion(const Field& body, Task& task) {
  read_prompt(body, task);
  task.adds_bos = body["add_special_tokens"].flag().value_or(true);
  if (!read_constraint(body, task.constraint.emplace())) task.constraint.reset();
  task.request.max_tokens = kDefaultMaxTokens;
  task.request.continues_text = true;
  task.request.stop = read_stops(body);
  task.request.stops_on_control_tokens = true;
  read_settings(body, 0, task);
  read_logprobs(body, task);
  task.echo = body["echo"].flag().value_or(false);
  task.scores_prompt = task.echo && task.logprobs;
  task.writer = std::make_unique<CompletionWriter>(body);
}

}  // namespace

const Api kCompletionsApi{read_completion, write_openai_error};

}  // namespace plimsoll::server
