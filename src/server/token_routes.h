// llama.cpp's /tokenize and /detokenize. Both are for the preprocessor's thread.
#pragma once

#include "base/json_writer.h"
#include "plimsoll/model.h"
#include "server/limits.h"

namespace plimsoll::server {

struct TokenAnswer {
  Bytes heap;  // that `write` holds
  std::function<void(JsonWriter&)> write;
};

Result<TokenAnswer> tokenize(const Model& model, const Limits& limits, std::string_view body);
Result<TokenAnswer> detokenize(const Model& model, const Limits& limits, std::string_view body);

}  // namespace plimsoll::server
