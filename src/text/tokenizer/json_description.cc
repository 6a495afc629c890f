// A tokenizer from tokenizer.json, tokenizer_config.json and the model's own configuration.
#include <algorithm>
#include <charconv>

#include "base/errors.h"
#include "formats/heap_use.h"
#include "formats/paths.h"
#include "text/tokenizer/description.h"
#include "text/tokenizer/json_file.h"
#include "text/tokenizer/json_pipeline.h"

namespace plimsoll::tokenizing {
namespace {

Result<bool> has_file(const Catalogue& catalogue, std::string_view name) {
  TRY_ASSIGN(const std::vector<std::string> names, catalogue.source->list(catalogue.path));
  return std::ranges::binary_search(names, name);
}

// Older files do not name the type.
bool is_word_piece(const JsonNode& model) {
  return (model.text("type") == "WordPiece" || model.text("type").empty()) &&
         model.text("continuing_subword_prefix") == "##" && model.integer("max_input_chars_per_word") == 100;
}

Status check_model(const JsonNode& model) {
  const std::string_view type = model.text("type");
  if (is_word_piece(model)) return {};
  if (type != "BPE" && !type.empty()) {
    return bad_model("tokenizer.json holds a {:?} model, which is not supported; BPE is, and BERT's WordPiece",
                     type.substr(0, 80));
  }
  for (const std::string_view key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model.text(key).empty()) return bad_model("tokenizer.json sets {}, which is not supported", key);
  }
  if (model.number("dropout").value_or(0) != 0) return bad_model("tokenizer.json sets dropout, which is not supported");
  return {};
}

Result<AddedToken> read_added_token(const JsonNode& node, int64_t id) {
  const std::string_view text = node.text("content");
  if (id < 0 || id >= static_cast<int64_t>(kMostTokens)) {
    return bad_model("the added token {:?} needs an id below {}", text.substr(0, 80), kMostTokens);
  }
  if (node.flag("single_word").value_or(false)) {
    return bad_model("the added token {:?} sets single_word, which is not supported", text.substr(0, 80));
  }
  const bool special = node.flag("special").value_or(false);
  return AddedToken{.id = static_cast<Token>(id),
                    .text = std::string(text),
                    .control = special,
                    .normalized = node.flag("normalized").value_or(!special),
                    .strips_left = node.flag("lstrip").value_or(false),
                    .strips_right = node.flag("rstrip").value_or(false)};
}

// Those of tokenizer.json, then any more that only tokenizer_config.json lists.
Status read_added_tokens(const JsonNode& root, const Metadata& config, std::vector<AddedToken>& out) {
  for (size_t i = 0; root["added_tokens"][i].exists(); ++i) {
    const JsonNode node = root["added_tokens"][i];
    TRY_ASSIGN(AddedToken token, read_added_token(node, node.integer("id").value_or(-1)));
    out.push_back(std::move(token));
  }
  std::ranges::sort(out, {}, &AddedToken::id);
  const auto listed = std::ssize(out);
  constexpr std::string_view kPrefix = "added_tokens_decoder.";
  for (const auto& [key, value] : config.values()) {
    if (!key.starts_with(kPrefix) || !key.ends_with(".content")) continue;
    int64_t id = -1;
    std::from_chars(key.data() + kPrefix.size(), key.data() + key.size(), id);
    if (std::ranges::binary_search(out.begin(), out.begin() + listed, id, {}, &AddedToken::id)) continue;
    TRY_ASSIGN(AddedToken token, read_added_token(JsonNode(config, std::string(kPrefix))[id], id));
    out.push_back(std::move(token));
  }
  return {};
}

// Puts the vocabulary and the added tokens in order of id. An id that neither has is unused.
Status lay_out_tokens(const JsonFile& file, bool word_pieces, Description& out) {
  if (file.ids.empty()) return bad_model("tokenizer.json has no model.vocab");
  Token last = std::ranges::max(file.ids);
  for (const AddedToken& token : out.added) last = std::max(last, token.id);
  std::vector<std::string_view> spellings(static_cast<size_t>(last) + 1);
  out.kinds.assign(spellings.size(), TokenKind::kUnused);
  for (size_t i = 0; i < file.ids.size(); ++i) {
    const Token id = file.ids[i];
    if (out.kinds[id] != TokenKind::kUnused) return bad_model("tokenizer.json gives the id {} to two tokens", id);
    out.kinds[id] = TokenKind::kOrdinary;
    spellings[id] = file.spellings[i];
  }
  for (const AddedToken& token : out.added) {
    if (token.control) {
      out.kinds[token.id] = TokenKind::kControl;
    } else if (spellings[token.id] != token.text || looks_like_tag(token.text)) {
      out.kinds[token.id] = TokenKind::kLiteral;
    }
    spellings[token.id] = token.text;
  }
  size_t total = 0;
  for (const std::string_view spelling : spellings) total += spelling.size();
  out.spellings.text.reserve(total + (word_pieces ? kSpaceMark.size() * spellings.size() : 0));
  out.spellings.ends.reserve(spellings.size());
  for (std::string_view spelling : spellings) {
    // As in a GGUF, the pieces that start a word are marked, and not those that go on.
    if (word_pieces && out.kinds[out.spellings.size()] == TokenKind::kOrdinary)
      spelling.starts_with("##") ? spelling.remove_prefix(2) : void(out.spellings.text += kSpaceMark);
    out.spellings.text += spelling;
    out.spellings.ends.push_back(static_cast<uint32_t>(out.spellings.text.size()));
  }
  return {};
}

std::optional<Token> id_spelled(std::string_view spelling, const Description& description) {
  if (spelling.empty()) return std::nullopt;
  for (size_t id = 0; id < description.spellings.size(); ++id) {
    if (description.spellings[id] == spelling) return static_cast<Token>(id);
  }
  return std::nullopt;
}

// tokenizer_config.json names a token by a string, or by an object that holds one.
std::optional<Token> id_named(const JsonNode& config, std::string_view key, const Description& description) {
  return id_spelled(config.text(key).empty() ? config[key].text("content") : config.text(key), description);
}

// The token that the post-processor puts before a text.
std::optional<Token> leading_token(const JsonNode& processor, const Description& description) {
  for (size_t i = 0; processor["processors"][i].exists(); ++i) {
    if (const std::optional<Token> token = leading_token(processor["processors"][i], description)) return token;
  }
  return id_spelled(processor.text("single.0.SpecialToken.id"), description);
}

std::optional<Token> trailing_token(const JsonNode& processor, const Description& description) {
  for (size_t i = 0; processor["processors"][i].exists(); ++i) {
    if (const std::optional<Token> token = trailing_token(processor["processors"][i], description)) return token;
  }
  const size_t text = processor["single"][size_t{0}]["Sequence"].exists() ? 0 : 1;
  return id_spelled(processor["single"][text + 1].text("SpecialToken.id"), description);
}

// transformers lets tokenizer_config.json overrule the normalizer.
Status read_word_pieces(const JsonNode& root, const JsonNode& config, Description& out) {
  const JsonNode normalizer = root["normalizer"];
  if (normalizer.text("type") != "BertNormalizer" || normalizer.flag("clean_text") == false ||
      root["pre_tokenizer"].text("type") != "BertPreTokenizer") {
    return bad_model("tokenizer.json holds a WordPiece model without BERT's normalizer and pre-tokenizer");
  }
  const std::optional<Token> unknown = id_spelled(root["model"].text("unk_token"), out);
  if (!unknown) return bad_model("tokenizer.json's WordPiece model has no token for unknown words");
  const auto setting = [&](const char* key, const char* own_key, bool otherwise) {
    return config.flag(key).value_or(normalizer.flag(own_key).value_or(otherwise));
  };
  const bool lowercases = setting("do_lower_case", "lowercase", true);
  out.alphabet = Alphabet::kCharacters;
  out.word_pieces = {lowercases, setting("strip_accents", "strip_accents", lowercases),
                     setting("tokenize_chinese_chars", "handle_chinese_chars", true), *unknown};
  if (!out.bos) out.bos = id_spelled("[CLS]", out);
  if (!out.closing) out.closing = id_spelled("[SEP]", out);
  out.adds_bos = true;
  return {};
}

// The ids under `key` in generation_config.json and config.json. Those often keep defaults that are no token.
Result<std::vector<Token>> configured_ids(const Catalogue& catalogue, const std::string& key, size_t token_count) {
  std::vector<Token> ids;
  for (const std::string prefix : {"generation.", "", "text_config."}) {
    if (!catalogue.metadata.contains(prefix + key)) continue;
    TRY_ASSIGN(const std::vector<double> numbers, catalogue.metadata.numbers(prefix + key, *catalogue.source));
    for (const double id : numbers) {
      if (id >= 0 && id < static_cast<double>(token_count)) ids.push_back(static_cast<Token>(id));
    }
  }
  return ids;
}

// `names` is special_tokens_map.json, where older folders name their tokens.
Status read_bos(const Catalogue& catalogue, const JsonNode& root, const JsonNode& config, const JsonNode& names,
                Description& out) {
  out.bos = leading_token(root["post_processor"], out);
  out.adds_bos = config.flag("add_bos_token").value_or(out.bos.has_value());
  // Gemma writes nonsense without one, and early folders of Gemma 4 leave it to the chat template.
  if (catalogue.metadata.text("model_type").value_or("").starts_with("gemma")) out.adds_bos = true;
  if (!out.bos) out.bos = id_named(config, "bos_token", out);
  if (!out.bos) out.bos = id_named(names, "bos_token", out);
  TRY_ASSIGN(const std::vector<Token> beginnings, configured_ids(catalogue, "bos_token_id", out.kinds.size()));
  if (!out.bos && !beginnings.empty()) out.bos = beginnings.front();
  return {};
}

Status read_endings(const Catalogue& catalogue, const JsonNode& config, const JsonNode& names, Description& out) {
  for (const std::string kind : {"eos", "eot", "eom"}) {
    for (const JsonNode* node : {&config, &names}) {
      if (const std::optional<Token> id = id_named(*node, kind + "_token", out)) out.other_endings.push_back(*id);
    }
    TRY_ASSIGN(const std::vector<Token> ids, configured_ids(catalogue, kind + "_token_id", out.kinds.size()));
    out.other_endings.insert(out.other_endings.end(), ids.begin(), ids.end());
    if (kind == "eos" && !out.other_endings.empty()) out.eos = out.other_endings.front();
  }
  return {};
}

Result<JsonFile> read_if_there(const Catalogue& catalogue, std::string_view name) {
  TRY_ASSIGN(const bool there, has_file(catalogue, name));
  if (!there) return JsonFile();
  return read_json_file(*catalogue.source, join_path(catalogue.path, name));
}

}  // namespace

Result<Description> describe_json(const Catalogue& catalogue) {
  const Source& source = *catalogue.source;
  TRY_ASSIGN(const bool has_tokenizer, has_file(catalogue, "tokenizer.json"));
  if (!has_tokenizer) {
    return bad_model("the folder has no tokenizer.json; download it, or save the tokenizer again with transformers");
  }
  TRY_ASSIGN(JsonFile file, read_json_file(source, join_path(catalogue.path, "tokenizer.json")));
  TRY_ASSIGN(const JsonFile config, read_if_there(catalogue, "tokenizer_config.json"));
  TRY_ASSIGN(const JsonFile names, read_if_there(catalogue, "special_tokens_map.json"));

  Description out;
  const JsonNode root(file.settings);
  const JsonNode model = root["model"];
  TRY(check_model(model));
  TRY(read_added_tokens(root, config.settings, out.added));
  TRY(lay_out_tokens(file, is_word_piece(model), out));
  TRY(read_bos(catalogue, root, JsonNode(config.settings), JsonNode(names.settings), out));
  TRY(read_endings(catalogue, JsonNode(config.settings), JsonNode(names.settings), out));
  out.closing = config.settings.flag("add_eos_token") == true ? out.eos : trailing_token(root["post_processor"], out);
  TRY(is_word_piece(model) ? read_word_pieces(root, JsonNode(config.settings), out) : read_pipeline(root, out));
  out.merges = std::move(file.merges);
  out.byte_fallback = out.alphabet == Alphabet::kCharacters && model.flag("byte_fallback").value_or(false);
  out.merge_options = {.whole_words_first = model.flag("ignore_merges").value_or(false),
                       .fuses_unknown = model.flag("fuse_unk").value_or(false),
                       .unknown = id_spelled(model.text("unk_token"), out)};

  const Bytes laying_out = heap_block(out.kinds.size() * sizeof(std::string_view));
  out.reading_heap_bytes =
      file.heap_bytes + config.heap_bytes + heap_of(config.merges) + names.heap_bytes + heap_of(names.merges) +
      std::max({file.reading_heap_bytes, config.reading_heap_bytes, names.reading_heap_bytes, laying_out});
  return out;
}

}  // namespace plimsoll::tokenizing
