// POST /v1/completions
#include <algorithm>

#include "server/api/choice_writer.h"
#include "server/api/common_fields.h"

namespace plimsoll::server {
namespace {

constexpr uint32_t kDefaultMaxTokens = 16;  // as at OpenAI

class CompletionWriter final : public ChoiceWriter {
 public:
  explicit CompletionWriter(const Field& body) : ChoiceWriter({"cmpl-", "text_completion", "text_completion"}, body) {}

  void begin(JsonWriter& json) override { keep_alive(json); }
  void delta(JsonWriter& json, const Part&, std::string_view text) override {
    close_chunk(open_chunk(json).field("text", text));
  }

 private:
  void write_reply(JsonWriter& json) override {
    json.field("text", parts().empty() ? std::string_view() : parts().front().text);
  }
  void write_nothing(JsonWriter& json) override { json.field("text", ""); }

  void write_logprobs(JsonWriter& json, std::span<const TokenLogprob> fresh) override {
    const auto column = [&](const char* name, FunctionRef<void(std::span<const TokenLogprob>)> write) {
      json.list(name);
      for (size_t i = 0; i < fresh.size(); i += context.scores) write(fresh.subspan(i, context.scores));
      json.end();
    };
    column("tokens", [&](auto row) { json.value(token_name(row[0].token)); });
    column("token_ids", [&](auto row) { json.value(row[0].token); });
    column("token_logprobs", [&](auto row) { json.value(row[0].logprob); });
    column("top_logprobs", [&](auto row) {
      json.object();
      for (const TokenLogprob& other : row.subspan(1)) {
        if (other.token >= 0) json.field(token_name(other.token), other.logprob);
      }
      json.end();
    });
    column("text_offset", [&](auto row) {
      json.value(characters_);
      const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
      characters_ += std::ranges::count_if(context.vocabulary->piece(row[0].token), starts_character);
    });
  }

  size_t characters_ = 0;
};

void read_prompt(Field prompt, Task& task) {
  if (const Field first = prompt.first(); first.is_text() || first.is_list()) {
    if (prompt.size() > 1) prompt.refuse("holds several prompts; send a request for each");
    prompt = first;
  }
  if (prompt.is_list()) {
    task.prompt = prompt.tokens();
  } else {
    task.prompt = std::string(prompt.required().text());
  }
}

void read_completion(const Field& body, Task& task) {
  read_prompt(body["prompt"], task);
  if (body["echo"].flag() == true) body["echo"].refuse("is not supported; leave it out");
  if (!body["suffix"].text().empty()) body["suffix"].refuse("is not supported; spell the model's infill in the prompt");
  task.request.max_tokens = kDefaultMaxTokens;
  task.request.continues_text = true;
  task.request.stop = read_stops(body["stop"]);
  read_settings(body, body["max_tokens"], task);

  // A count, or a flag with top_logprobs beside it as in a chat.
  const Field logprobs = body["logprobs"];
  const Field count = logprobs.is_flag() ? body["top_logprobs"] : body["top_logprobs"] | logprobs;
  task.request.top_logprobs = count.integer(0, kMostTopLogprobs).value_or(0);
  task.logprobs = count.present() || logprobs.flag() == true;
  task.writer = std::make_unique<CompletionWriter>(body);
}

}  // namespace

const Api kCompletionsApi{read_completion, write_openai_error};

}  // namespace plimsoll::server
