// llama.cpp's /tokenize and /detokenize. Both are for the preprocessor's thread.
#pragma once

#include "plimsoll/model.h"
#include "server/limits.h"
#include "server/small_answer.h"

namespace plimsoll::server {

Result<SmallAnswer> tokenize(const Model& model, const Limits& limits, std::string_view body);
Result<SmallAnswer> detokenize(const Model& model, const Limits& limits, std::string_view body);

}  // namespace plimsoll::server
