#include "server/token_routes.h"

#include "base/errors.h"
#include "base/utf8.h"
#include "server/json_input.h"

namespace plimsoll::server {
namespace {

// A control token is spelled, so that the text gives the same tokens again.
std::string text_of(const Vocabulary& vocabulary, Token token) {
  const std::string_view piece = vocabulary.piece(token);
  return piece.empty() ? vocabulary.spelling(token) : std::string(piece);
}

void write_piece(JsonWriter& json, Token token, const std::string& text) {
  json.object().field("id", token).key("piece");
  if (is_utf8(text)) {
    json.value(text);
  } else {
    json.list();
    for (const char byte : text) json.value(static_cast<uint8_t>(byte));
    json.end();
  }
  json.end();
}

Error too_much_text(const char* field, const Limits& limits) {
  return bad_usage("{} comes to more than {} bytes of text; send it in parts", field, limits.prompt_text.count());
}

}  // namespace

Result<SmallAnswer> tokenize(const Model& model, const Limits& limits, std::string_view body) {
  std::string text;
  bool add_special = false, parse_special = true, with_pieces = false;
  TRY(read_json(body, 0, [&](const Field& root) {
    text = root["content"].required().text();
    add_special = root["add_special"].flag().value_or(add_special);
    parse_special = root["parse_special"].flag().value_or(parse_special);
    with_pieces = root["with_pieces"].flag().value_or(with_pieces);
  }));
  if (Bytes(text.size()) > limits.prompt_text) return too_much_text("content", limits);

  const Vocabulary& vocabulary = model.vocabulary();
  const auto encode = [&] {
    if (add_special) return parse_special ? vocabulary.templated_prompt(text) : vocabulary.raw_prompt(text);
    return vocabulary.tokenize(text, parse_special ? Markup::kAll : Markup::kTags);
  };
  TRY_ASSIGN(std::vector<Token> tokens, encode());
  const Bytes heap(tokens.capacity() * sizeof(Token));
  return SmallAnswer{heap, [&vocabulary, with_pieces, kept = std::move(tokens)](JsonWriter& json) {
                       json.object().list("tokens");
                       for (const Token token : kept) {
                         with_pieces ? write_piece(json, token, text_of(vocabulary, token)) : void(json.value(token));
                       }
                       json.end().end();
                     }};
}

Result<SmallAnswer> detokenize(const Model& model, const Limits& limits, std::string_view body) {
  std::vector<Token> tokens;
  TRY(read_json(body, 0, [&](const Field& root) { tokens = root["tokens"].required().tokens(); }));
  std::string text;
  for (const Token token : tokens) {
    if (static_cast<uint32_t>(token) >= model.vocabulary_size()) {
      return bad_usage("tokens holds {}, and the vocabulary ends at {}", token, model.vocabulary_size() - 1);
    }
    text += text_of(model.vocabulary(), token);
    if (Bytes(text.size()) > limits.prompt_text) return too_much_text("tokens", limits);
  }
  const Bytes heap(text.capacity());
  return SmallAnswer{heap, [kept = std::move(text)](JsonWriter& json) { json.object().field("content", kept).end(); }};
}

}  // namespace plimsoll::server
