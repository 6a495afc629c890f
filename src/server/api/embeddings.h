// POST /v1/embeddings, /api/embed and /api/embeddings
#pragma once

#include "server/api/api.h"
#include "server/limits.h"

namespace plimsoll::server {

enum class EmbeddingForm : uint8_t { kOpenAi, kOllama, kOllamaSingle };

struct EmbeddingTask {
  EmbeddingForm form = EmbeddingForm::kOpenAi;
  std::vector<std::vector<Token>> texts;
  uint32_t tokens = 0;  // in all
  uint32_t dimensions = 0;
  bool in_base64 = false;

  void write_start(JsonWriter& json) const;
  void write_row(JsonWriter& json, size_t index, std::span<float> row) const;
  void write_end(JsonWriter& json, std::string_view model, double load_seconds, double seconds) const;
};

// For the preprocessor's thread. The texts are then sure to fit.
Result<EmbeddingTask> read_embedding_task(EmbeddingForm form, const Model& model, const Plan& plan,
                                          const Limits& limits, std::string_view body);

}  // namespace plimsoll::server
