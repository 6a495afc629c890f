#include "text/tokenizer.h"

#include <algorithm>

#include "base/errors.h"
#include "formats/heap_use.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/description.h"
#include "text/tokenizer/endings.h"
#include "text/tokenizer/html_tokens.h"
#include "text/tokenizer/unicode.h"
#include "text/tokenizer/word_encoder.h"
#include "text/tokenizer/word_pieces.h"

namespace plimsoll {
namespace tokenizing {
namespace {

// Positions in a word have 31 bits, and normalising can triple a text.
constexpr Bytes kMostText = MiB(512);
// Paths, keys, messages and other small things that loading holds for a moment.
constexpr Bytes kLoadingSundries = KiB(64);

Bytes heap_of_description(const Description& description) {
  Bytes total = heap_of(description.spellings) + heap_of(description.kinds) + heap_of(description.merges) +
                heap_of(description.scores) + while_growing(heap_of(description.added)) +
                while_growing(heap_of(description.other_endings));
  for (const AddedToken& token : description.added) total += heap_of(token.text);
  return total;
}

Status check_size(size_t size) {
  if (Bytes(size) <= kMostText) return {};
  return bad_usage("the text has {}, and at most {} is tokenized at once; divide it", Bytes(size), kMostText);
}

Status check_utf8(std::string_view text) {
  const size_t offset = valid_utf8_size(text);
  if (offset == text.size()) return {};
  return bad_usage("the text is not valid UTF-8 at offset {} (byte 0x{:02X}); convert it to UTF-8", offset,
                   static_cast<unsigned char>(text[offset]));
}

// Appends the added tokens in `text`, and calls between(stretch, starts_text) for the stretches around them.
template <class Between>
Status encode_around(const AddedTokens& added, std::string_view text, const Trust& trust, std::vector<Token>& out,
                     const Between& between) {
  for (size_t done = 0; done < text.size();) {
    const std::optional<AddedTokens::Found> found = added.find(text, done, trust);
    const size_t end = found ? found->range.begin : text.size();
    if (end > done) TRY(between(text.substr(done, end - done), done == 0));
    if (!found) break;
    out.push_back(found->token);
    done = found->range.end;
  }
  return {};
}

}  // namespace
}  // namespace tokenizing

using namespace tokenizing;

struct Tokenizer::Parts {
  TokenTable vocabulary;
  MergeTable merges;
  MergeOptions merge_options;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  std::optional<WordPieceOptions> word_pieces;
  AddedTokens raw_added;
  AddedTokens normalized_added;
  std::optional<Token> bos;
  std::optional<Token> eos;
  std::optional<Token> closing;
  std::vector<Token> endings;  // sorted
  bool adds_bos = false;
  Bytes loading_heap_bytes;

  Status build(Description description);
  Result<std::vector<Token>> encode(std::string_view text, const Trust& trust) const;
  Bytes heap_bytes() const;
  bool has(Token token) const { return token >= 0 && static_cast<size_t>(token) < vocabulary.size(); }
};

Status Tokenizer::Parts::build(Description description) {
  mark_controls(description);
  mark_html(description);
  TRY_ASSIGN(pre_tokenizer, PreTokenizer::compile(std::move(description.steps)));
  TRY_ASSIGN(vocabulary, TokenTable::build(description));
  TRY_ASSIGN(merges, MergeTable::build(description, vocabulary));
  merge_options = description.merge_options;
  normalizer = description.normalizer;
  raw_added = AddedTokens::for_raw_text(description.added);
  normalized_added = AddedTokens::for_normalized_text(description.added, normalizer);
  bos = description.bos;
  eos = description.eos;
  closing = description.closing;
  word_pieces = description.word_pieces;
  endings = endings_of(description, vocabulary);
  adds_bos = description.adds_bos && bos;

  // Each stage frees its working memory before the next starts.
  const Bytes working = std::max({pre_tokenizer.compiling_heap_bytes(), merges.building_heap_bytes(),
                                  raw_added.heap_bytes() + normalized_added.heap_bytes() + heap_of(endings)});
  loading_heap_bytes = kLoadingSundries + heap_of_description(description) +
                       std::max(description.reading_heap_bytes, heap_bytes() + working);
  return {};
}

Result<std::vector<Token>> Tokenizer::Parts::encode(std::string_view text, const Trust& trust) const {
  TRY(check_utf8(text));
  std::vector<Token> tokens;
  tokens.reserve(text.size() + 1);  // merging starts from about one symbol a byte, in this same vector
  {
    Searcher searcher;
    WordEncoder encoder(vocabulary, merges, merge_options);
    const PreTokenizer::WordSink encode_word = [&](std::string_view word) { encoder.append(word, tokens); };
    TRY(encode_around(raw_added, text, trust, tokens, [&](std::string_view raw, bool raw_is_first) {
      std::string storage;
      const std::string_view normalized = normalizer.apply(raw, storage);
      return encode_around(normalized_added, normalized, {}, tokens, [&](std::string_view plain, bool plain_is_first) {
        if (!word_pieces) return pre_tokenizer.split(plain, raw_is_first && plain_is_first, searcher, encode_word);
        append_word_pieces(vocabulary, *word_pieces, plain, tokens);
        return Status();
      });
    }));
  }
  tokens.shrink_to_fit();
  return tokens;
}

Bytes Tokenizer::Parts::heap_bytes() const {
  return heap_block(sizeof(Parts)) + vocabulary.heap_bytes() + merges.heap_bytes() + pre_tokenizer.heap_bytes() +
         raw_added.heap_bytes() + normalized_added.heap_bytes() + heap_of(endings);
}

Result<Tokenizer> Tokenizer::load(const Catalogue& catalogue) {
  auto parts = std::make_unique<Parts>();
  Result<Description> description =
      catalogue.container == Container::kGguf ? describe_gguf(catalogue) : describe_json(catalogue);
  const Status built = description.ok() ? parts->build(*std::move(description)) : description.error();
  if (!built.ok()) {
    return Error{built.error().kind, "cannot load the tokenizer of " + catalogue.path + ": " + built.error().message};
  }
  return Tokenizer(std::move(parts));
}

Tokenizer::Tokenizer(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

Result<std::vector<Token>> Tokenizer::encode(std::string_view text) const {
  TRY(check_size(text.size()));
  return parts_->encode(text, {.tags_anywhere = true});
}

Result<std::vector<Token>> Tokenizer::encode(const MarkedText& text) const {
  size_t size = 0;
  for (const TextSpan& span : text) size += span.text.size();
  TRY(check_size(size));
  std::string joined;
  joined.reserve(size);
  std::vector<TextRange> trusted;
  trusted.reserve(std::ranges::count(text, true, &TextSpan::trusted));
  for (const TextSpan& span : text) {
    if (span.trusted) trusted.push_back({joined.size(), joined.size() + span.text.size()});
    joined += span.text;
  }
  return parts_->encode(joined, {.ranges = trusted});
}

std::string_view Tokenizer::piece(Token token) const {
  if (!parts_->has(token)) return {};
  const TokenKind kind = parts_->vocabulary.kind(token);
  return kind == TokenKind::kControl || kind == TokenKind::kUnused ? std::string_view()
                                                                   : parts_->vocabulary.text(token);
}

std::string Tokenizer::spelling(Token token) const {
  return parts_->has(token) ? std::string(parts_->vocabulary.text(token)) : std::string();
}

uint32_t Tokenizer::size() const { return static_cast<uint32_t>(parts_->vocabulary.size()); }
std::optional<Token> Tokenizer::bos() const { return parts_->bos; }
std::optional<Token> Tokenizer::eos() const { return parts_->eos; }
std::optional<Token> Tokenizer::closing() const { return parts_->closing; }
std::optional<Token> Tokenizer::find(std::string_view spelling) const { return parts_->vocabulary.find(spelling); }
bool Tokenizer::adds_bos() const { return parts_->adds_bos; }
bool Tokenizer::adds_space_prefix() const {
  return parts_->normalizer.prefixes_mark || parts_->pre_tokenizer.adds_space_prefix();
}
bool Tokenizer::ends_reply(Token token) const { return std::ranges::binary_search(parts_->endings, token); }
Bytes Tokenizer::heap_bytes() const { return parts_->heap_bytes(); }
Bytes Tokenizer::loading_heap_bytes() const { return parts_->loading_heap_bytes; }

}  // namespace plimsoll
