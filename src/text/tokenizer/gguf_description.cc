// A tokenizer from GGUF metadata.
#include <algorithm>
#include <cmath>
#include <limits>

#include "base/errors.h"
#include "formats/file_cursor.h"
#include "formats/heap_use.h"
#include "text/tokenizer/description.h"
#include "text/tokenizer/published_styles.h"

namespace plimsoll::tokenizing {
namespace {

constexpr size_t kMostEndings = 256;

std::string full_key(std::string_view key) { return std::string("tokenizer.ggml.").append(key); }

// GGUF numbers the kinds: normal, unknown, control, user-defined, unused, byte.
TokenKind kind_of(double type) {
  if (type == 2 || type == 3) return TokenKind::kControl;
  if (type == 4) return TokenKind::kLiteral;
  return type == 5 ? TokenKind::kUnused : TokenKind::kOrdinary;
}

class GgufReader {
 public:
  explicit GgufReader(const Catalogue& catalogue) : metadata_(catalogue.metadata), source_(*catalogue.source) {}

  Result<Description> read() && {
    const std::optional<std::string_view> model = metadata_.text(full_key("model"));
    if (!model) return bad_model("the file has no tokenizer.ggml.model");
    if (model != "gpt2" && model != "llama" && model != "gemma4" && model != "bert") {
      return bad_model(
          "the tokenizer model {:?} is not supported; byte-level BPE (gpt2), SentencePiece (llama), gemma4 and bert "
          "are",
          model->substr(0, 80));
    }
    TRY(read_tokens());
    TRY(model == "gpt2"    ? read_byte_level()
        : model == "llama" ? read_sentencepiece()
        : model == "bert"  ? read_word_pieces()
                           : read_gemma4());
    TRY(read_id("bos_token_id", out_.bos));
    TRY(read_id("eos_token_id", out_.eos));
    for (const std::string_view key : {"eot_token_id", "eom_token_id"}) {
      std::optional<Token> ending;
      TRY(read_id(key, ending));
      if (ending) out_.other_endings.push_back(*ending);
    }
    TRY(read_further_endings());
    if (!out_.closing && metadata_.flag(full_key("add_eos_token")) == true) out_.closing = out_.eos;
    // Early files of Gemma 4 say that it takes no BOS, and it writes nonsense without one.
    out_.adds_bos = model == "gemma4" || metadata_.flag(full_key("add_bos_token")).value_or(out_.adds_bos);
    const Bytes token_types = heap_block(out_.kinds.size() * sizeof(double));
    out_.reading_heap_bytes = buffer_bytes_ + token_types;
    return std::move(out_);
  }

 private:
  bool has(std::string_view key) const { return metadata_.contains(full_key(key)); }

  // Refuses an array that is too long before it is read, and notes what reading it will take.
  Status admit(std::string_view key, size_t most_count) {
    const auto found = metadata_.values().find(full_key(key));
    if (found == metadata_.values().end()) return bad_model("the file has no {}", full_key(key));
    const auto* array = std::get_if<LongArray>(&found->second);
    if (array == nullptr) return {};
    if (array->count > most_count || array->elements.size > kMostListBytes) {
      return bad_model("{} has {} entries in {}; the most is {} in {}", full_key(key), array->count,
                       Bytes(array->elements.size), most_count, Bytes(kMostListBytes));
    }
    const Bytes buffer = heap_block(std::min<uint64_t>(array->elements.size, FileCursor::kMostBufferBytes));
    buffer_bytes_ = std::max(buffer_bytes_, buffer * 2);  // the old buffer and the new, as it grows
    return {};
  }

  Result<StringList> strings(std::string_view key, size_t most_count) {
    TRY(admit(key, most_count));
    return metadata_.strings(full_key(key), source_);
  }

  Result<std::vector<double>> number_per_token(std::string_view key) {
    TRY(admit(key, kMostTokens));
    TRY_ASSIGN(std::vector<double> numbers, metadata_.numbers(full_key(key), source_));
    if (numbers.size() != out_.spellings.size()) {
      return bad_model("{} has {} entries for {} tokens", full_key(key), numbers.size(), out_.spellings.size());
    }
    return numbers;
  }

  // Leaves `id` as it is if the key is absent.
  Status read_id(std::string_view key, std::optional<Token>& id) const {
    const std::optional<int64_t> value = metadata_.integer(full_key(key));
    if (!value) return {};
    id.reset();
    if (*value < 0 || *value == std::numeric_limits<uint32_t>::max()) return {};
    if (static_cast<size_t>(*value) >= out_.spellings.size()) {
      return bad_model("{} is {}, but there are {} tokens", full_key(key), *value, out_.spellings.size());
    }
    id = static_cast<Token>(*value);
    return {};
  }

  // Ollama's list, and the tokens that come after a filled-in middle. An id that is no token is of no consequence here.
  Status read_further_endings() {
    for (const std::string_view key : {"eos_token_ids", "fim_pad_token_id", "fim_rep_token_id", "fim_sep_token_id"}) {
      if (!has(key)) continue;
      TRY(admit(key, kMostEndings));
      TRY_ASSIGN(const std::vector<double> ids, metadata_.numbers(full_key(key), source_));
      for (const double id : ids) {
        if (id >= 0 && id < static_cast<double>(out_.kinds.size()))
          out_.other_endings.push_back(static_cast<Token>(id));
      }
    }
    return {};
  }

  Status read_tokens() {
    TRY_ASSIGN(out_.spellings, strings("tokens", kMostTokens));
    out_.kinds.assign(out_.spellings.size(), TokenKind::kOrdinary);
    if (!has("token_type")) return {};
    TRY_ASSIGN(const std::vector<double> types, number_per_token("token_type"));
    for (size_t id = 0; id < types.size(); ++id) {
      const TokenKind kind = out_.kinds[id] = kind_of(types[id]);
      if (kind != TokenKind::kControl && kind != TokenKind::kLiteral) continue;
      out_.added.push_back({.id = static_cast<Token>(id),
                            .text = std::string(out_.spellings[id]),
                            .control = kind == TokenKind::kControl});
    }
    return {};
  }

  Status read_byte_level() {
    const std::optional<std::string_view> name = metadata_.text(full_key("pre"));
    if (!name)
      return bad_model("the file does not name its pre-tokenizer (tokenizer.ggml.pre); use a newer conversion");
    TRY_ASSIGN(const PublishedStyle style, published_style(*name));
    if (metadata_.flag(full_key("add_space_prefix")).value_or(false)) out_.steps.emplace_back(PrefixSpace());
    for (const std::string_view pattern : style.patterns) {
      if (!pattern.empty()) out_.steps.emplace_back(Split{.pattern = std::string(pattern)});
    }
    // Few files say this, even where tokenizer.json does. As in llama.cpp, the name alone does not imply it.
    out_.normalizer.composes = metadata_.flag(full_key("normalizer.nfc")).value_or(false);
    out_.merge_options.whole_words_first = style.whole_words_first;
    out_.adds_bos = style.adds_bos;
    if (style.may_omit_merges && !has("merges")) {
      score_by_id();
      return {};
    }
    TRY_ASSIGN(out_.merges, strings("merges", kMostMerges));
    return {};
  }

  Status read_sentencepiece() {
    out_.alphabet = Alphabet::kCharacters;
    out_.byte_fallback = true;
    out_.normalizer = {.marks_spaces = true,
                       .prefixes_mark = metadata_.flag(full_key("add_space_prefix")).value_or(true)};
    out_.merge_options.fuses_unknown = true;
    out_.adds_bos = true;
    if (out_.spellings.size() > 2) {  // SentencePiece's usual first three
      out_.merge_options.unknown = 0;
      out_.bos = 1;
      out_.eos = 2;
    }
    TRY(read_id("unknown_token_id", out_.merge_options.unknown));
    mark_phi3_strips();
    if (!has("scores")) {
      score_by_id();
      return {};
    }
    TRY_ASSIGN(out_.scores, number_per_token("scores"));
    if (std::ranges::any_of(out_.scores, [](double score) { return std::isnan(score); })) {
      return bad_model("tokenizer.ggml.scores holds a value that is not a number");
    }
    return {};
  }

  // GGUF cannot say that a token swallows the white space after it, so Phi-3's vocabulary is known by a token.
  void mark_phi3_strips() {
    if (std::ranges::count(out_.added, "<|placeholder1|>", &AddedToken::text) == 0) return;
    for (AddedToken& token : out_.added) {
      token.strips_right = token.text != "<unk>" && token.text != "<s>" && token.text != "<|endoftext|>";
    }
  }

  // SentencePiece's alphabet, with a list of merges. Its scores mean nothing.
  Status read_gemma4() {
    out_.alphabet = Alphabet::kCharacters;
    out_.byte_fallback = true;
    out_.normalizer = {.marks_spaces = true,
                       .prefixes_mark = metadata_.flag(full_key("add_space_prefix")).value_or(false)};
    out_.merge_options.fuses_unknown = true;
    TRY(read_id("unknown_token_id", out_.merge_options.unknown));
    // The converter marks the control tokens of reasoning and calls as text, for the sake of llama.cpp's parser.
    for (AddedToken& token : out_.added) {
      if (!token.text.starts_with("<|") && !token.text.ends_with("|>")) continue;
      token.control = true;
      out_.kinds[token.id] = TokenKind::kControl;
    }
    TRY_ASSIGN(out_.merges, strings("merges", kMostMerges));
    return {};
  }

  Status read_word_pieces() {
    const auto spelled = [&](std::string_view text) {
      const auto found = std::ranges::find(out_.added, text, &AddedToken::text);
      return found == out_.added.end() ? std::nullopt : std::optional(found->id);
    };
    std::optional<Token> unknown = spelled("[UNK]");
    TRY(read_id("unknown_token_id", unknown));
    if (!unknown) return bad_model("the file has no {}", full_key("unknown_token_id"));
    const bool lowercases = metadata_.flag(full_key("normalizer.lowercase")).value_or(true);
    out_.alphabet = Alphabet::kCharacters;
    out_.word_pieces = {.lowercases = lowercases,
                        .strips_accents = metadata_.flag(full_key("normalizer.strip_accents")).value_or(lowercases),
                        .unknown = *unknown};
    out_.adds_bos = true;
    out_.bos = spelled("[CLS]");
    out_.closing = spelled("[SEP]");
    return read_id("seperator_token_id", out_.closing);  // as GGUF spells it
  }

  void score_by_id() {
    out_.scores.resize(out_.spellings.size());
    for (size_t id = 0; id < out_.scores.size(); ++id) out_.scores[id] = -static_cast<double>(id);
  }

  const Metadata& metadata_;
  const Source& source_;
  Description out_;
  Bytes buffer_bytes_;
};

}  // namespace

Result<Description> describe_gguf(const Catalogue& catalogue) { return GgufReader(catalogue).read(); }

}  // namespace plimsoll::tokenizing
