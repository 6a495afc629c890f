#include "server/api/logprobs.h"

#include <fmt/format.h>

#include "base/utf8.h"

namespace plimsoll::server {
namespace {

JsonWriter& write_score(JsonWriter& json, const Vocabulary& vocabulary, const TokenLogprob& score) {
  json.field("token", token_name(vocabulary, score.token)).field("id", score.token).field("logprob", score.logprob);
  json.list("bytes");
  for (const char byte : vocabulary.piece(score.token)) json.value(static_cast<uint8_t>(byte));
  return json.end();
}

}  // namespace

std::string token_name(const Vocabulary& vocabulary, Token token) {
  const std::string_view piece = vocabulary.piece(token);
  if (piece.empty()) return vocabulary.spelling(token);
  if (is_utf8(piece)) return std::string(piece);
  std::string name = "bytes:";
  for (const char byte : piece) name += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return name;
}

void write_scored_tokens(JsonWriter& json, const ReplyContext& context, std::span<const TokenLogprob> scores) {
  for (size_t i = 0; i < scores.size(); i += context.scores) {
    write_score(json.object(), *context.vocabulary, scores[i]).list("top_logprobs");
    for (const TokenLogprob& other : scores.subspan(i + 1, context.scores - 1)) {
      if (other.token >= 0) write_score(json.object(), *context.vocabulary, other).end();
    }
    json.end().end();
  }
}

}  // namespace plimsoll::server
