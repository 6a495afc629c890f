#include "server/api/embeddings.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include "base/errors.h"
#include "base/utf8.h"
#include "plimsoll/engine.h"
#include "server/api/ollama.h"

namespace plimsoll::server {
namespace {

// Ids that another model's tokenizer made would give embeddings of nonsense, with no sign of it.
void read_texts(const Field& input, std::vector<std::string>& texts) {
  if (!input.is_list()) return void(texts.emplace_back(input.text()));
  input.for_each([&](const Field& text) {
    if (!text.is_text())
      input.refuse("must be text, and not token ids; in LangChain, set check_embedding_ctx_length=False");
    texts.emplace_back(text.text());
  });
}

std::string base64_of(std::span<const float> row) {
  std::string text((row.size_bytes() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<uint8_t*>(text.data()), reinterpret_cast<const uint8_t*>(row.data()),
                  static_cast<int>(row.size_bytes()));
  return text;
}

}  // namespace

Result<EmbeddingTask> read_embedding_task(EmbeddingForm form, const Model& model, const Plan& plan,
                                          const Limits& limits, std::string_view body) {
  if (!plan.embeds) return check_text(plan, {}).error();
  EmbeddingTask task{.form = form};
  std::vector<std::string> texts;
  std::optional<uint32_t> truncate_to;
  TRY(read_json(body, limits.list_items, [&](const Field& root) {
    const Field input = root[form == EmbeddingForm::kOllamaSingle ? "prompt" : "input"],
                format = root["encoding_format"];
    if (form == EmbeddingForm::kOllamaSingle) texts.emplace_back(input.required().text());
    if (form == EmbeddingForm::kOpenAi) read_texts(input.required(), texts);
    if (form == EmbeddingForm::kOllama && input.is_set()) read_texts(input, texts);
    task.dimensions = root["dimensions"].integer(1, model.embedding_size()).value_or(model.embedding_size());
    task.in_base64 = form == EmbeddingForm::kOpenAi && format.text() == "base64";
    if (format.is_set() && !task.in_base64 && format.text() != "float") format.refuse_value("use float or base64");
    const std::optional<int64_t> most = root["truncate_prompt_tokens"].integer(-1, limits.context);
    if (root["truncate"].flag() == true || most == -1) truncate_to = limits.context;
    if (most > 0) truncate_to = *most;
  }));
  for (const std::string& whole : texts) {
    const std::string_view text = whole_characters(whole, limits.prompt_text.count());
    TRY_ASSIGN(std::vector<Token> tokens, model.vocabulary().embedding_input(text, truncate_to));
    if (!truncate_to && (tokens.size() > limits.context || text.size() < whole.size())) {
      return does_not_fit(
          "input {} is too long: {}{} tokens. This model's maximum context length is {} tokens; split the text, or "
          "send "
          "\"truncate\": true",
          task.texts.size(), text.size() < whole.size() ? "over " : "", tokens.size(), limits.context);
    }
    TRY(check_text(plan, tokens));
    task.tokens += tokens.size();
    task.texts.push_back(std::move(tokens));
  }
  return task;
}

void EmbeddingTask::write_start(JsonWriter& json) const {
  json.object();
  if (form == EmbeddingForm::kOpenAi) json.field("object", "list").list("data");
  if (form == EmbeddingForm::kOllama) json.list("embeddings");
}

void EmbeddingTask::write_row(JsonWriter& json, size_t index, std::span<float> row) const {
  if (dimensions < row.size()) normalize(row = row.first(dimensions));
  if (form == EmbeddingForm::kOpenAi) json.object().field("object", "embedding").field("index", index);
  if (form != EmbeddingForm::kOllama) json.key("embedding");
  if (in_base64) {
    json.value(base64_of(row));
  } else {
    json.list();
    for (const float value : row) json.raw(fmt::to_string(value));
    json.end();
  }
  if (form == EmbeddingForm::kOpenAi) json.end();
}

void EmbeddingTask::write_end(JsonWriter& json, std::string_view model, double load_seconds, double seconds) const {
  if (form != EmbeddingForm::kOllamaSingle) json.end().field("model", model);
  if (form == EmbeddingForm::kOpenAi)
    json.object("usage").field("prompt_tokens", tokens).field("total_tokens", tokens).end();
  if (form == EmbeddingForm::kOllama) {
    json.field("total_duration", nanoseconds(load_seconds + seconds)).field("load_duration", nanoseconds(load_seconds));
    json.field("prompt_eval_count", tokens);
  }
  json.end();
}

}  // namespace plimsoll::server
