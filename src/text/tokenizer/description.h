// What a model's files say about its tokenizer, in one form for every container. It lives only while loading.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/catalogue.h"
#include "plimsoll/chat.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"

namespace plimsoll::tokenizing {

inline constexpr int kTokenBits = 20;
inline constexpr int kRankBits = 22;
inline constexpr size_t kMostTokens = size_t{1} << kTokenBits;
inline constexpr size_t kMostMerges = size_t{1} << kRankBits;
inline constexpr size_t kMostSpellingBytes = 2048;
inline constexpr size_t kMostListBytes = size_t{64} << 20;

// What merging starts from, and how the vocabulary is spelled.
enum class Alphabet : uint8_t {
  kBytes,       // each byte is written as a printable character, as in GPT-2
  kCharacters,  // a space is written as U+2581, as in SentencePiece
};

enum class TokenKind : uint8_t {
  kOrdinary,  // the only kind that merging can reach
  kByte,      // "<0x0A>": a byte of a character that the vocabulary lacks
  kLiteral,   // text that stands for itself
  kControl,
  kUnused,
};

// A token that is looked for in the text before any splitting or merging.
struct AddedToken {
  Token id = 0;
  std::string text;
  bool control = false;
  bool normalized = false;  // looked for after normalising
  bool strips_left = false;
  bool strips_right = false;
  bool is_html = false;  // it looks like a tag, but any text may yield it
};

// Whether a spelling has the form of markup, such as <think> or [INST].
inline bool looks_like_tag(std::string_view text) {
  return text.size() > 2 &&
         ((text.starts_with('<') && text.ends_with('>')) || (text.starts_with('[') && text.ends_with(']')));
}

struct MergeOptions {
  bool whole_words_first = false;  // a word that is a token is taken without merging
  bool fuses_unknown = false;      // a run of unknown characters yields one token
  std::optional<Token> unknown;    // without it, a character that the vocabulary cannot spell is left out
};

struct WordPieceOptions {
  bool lowercases = true, strips_accents = true, splits_ideographs = true;
  Token unknown = 0;
};

struct Description {
  Alphabet alphabet = Alphabet::kBytes;
  bool byte_fallback = false;
  StringList spellings;          // by id
  std::vector<TokenKind> kinds;  // by id
  std::vector<AddedToken> added;

  // Either the merges in order, each "left right", or a score for each token: the highest is merged first.
  StringList merges;
  std::vector<double> scores;
  MergeOptions merge_options;

  Normalizer normalizer;
  std::vector<PreTokenizerStep> steps;
  std::optional<WordPieceOptions> word_pieces;  // in place of those two, and of merging

  std::optional<Token> bos;
  std::optional<Token> eos;
  std::vector<Token> other_endings;
  bool adds_bos = false;
  std::optional<Token> closing;  // what follows a text that is embedded

  Bytes reading_heap_bytes;  // the most that reading took beyond the members above
};

Result<Description> describe_gguf(const Catalogue& catalogue);
Result<Description> describe_json(const Catalogue& catalogue);

}  // namespace plimsoll::tokenizing
