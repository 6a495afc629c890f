#include "text/tokenizer/token_table.h"

#include <bit>
#include <charconv>
#include <functional>

#include "base/errors.h"
#include "formats/heap_use.h"
#include "text/tokenizer/unicode.h"

namespace plimsoll::tokenizing {
namespace {

constexpr Token kEmptySlot = -1;
// Chance never makes a chain this long in a table that is at most half full.
constexpr size_t kMostProbes = 512;

// Printable Latin-1 stands for itself, and the other 68 bytes take the code points from 256 on.
constexpr auto kByteOfLetter = [] {
  std::array<int16_t, 256 + 68> bytes{};
  bytes.fill(-1);
  size_t next_spare = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[printable ? byte : next_spare++] = byte;
  }
  return bytes;
}();

bool append_bytes_of_letters(std::string_view letters, std::string& out) {
  const size_t old_size = out.size();
  while (!letters.empty()) {
    const Character letter = first_character(letters);
    if (letter.size == 0 || letter.code >= kByteOfLetter.size() || kByteOfLetter[letter.code] < 0) {
      out.resize(old_size);
      return false;
    }
    out += static_cast<char>(kByteOfLetter[letter.code]);
    letters.remove_prefix(letter.size);
  }
  return true;
}

std::optional<uint8_t> fallback_byte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  const char* end = &spelling.back();
  return std::from_chars(end - 2, end, byte, 16).ptr == end ? std::optional(byte) : std::nullopt;
}

}  // namespace

bool append_decoded(Alphabet alphabet, std::string_view spelling, std::string& out) {
  if (alphabet == Alphabet::kBytes) return append_bytes_of_letters(spelling, out);
  if (spelling.find(' ') != std::string_view::npos) return false;
  append_unmarked(spelling, out);
  return true;
}

Result<TokenTable> TokenTable::build(const Description& description) {
  const StringList& spellings = description.spellings;
  if (spellings.size() == 0) return bad_model("the vocabulary is empty");
  TokenTable result;
  result.alphabet_ = description.alphabet;
  result.texts_.text.reserve(spellings.text.size());
  result.texts_.ends.reserve(spellings.size());
  result.kinds_.reserve(spellings.size());
  for (size_t id = 0; id < spellings.size(); ++id) {
    if (spellings[id].size() > kMostSpellingBytes) {
      return bad_model("token {} has {} bytes; the most is {}", id, spellings[id].size(), kMostSpellingBytes);
    }
    result.append(spellings[id], description.kinds[id], description.byte_fallback);
  }
  TRY(result.index());
  return result;
}

void TokenTable::append(std::string_view spelling, TokenKind kind, bool byte_fallback) {
  std::string& out = texts_.text;
  const size_t begin = out.size();
  const std::optional<uint8_t> byte = byte_fallback ? fallback_byte(spelling) : std::nullopt;
  if (kind == TokenKind::kOrdinary && byte) {
    kind = TokenKind::kByte;
    out += static_cast<char>(*byte);
  } else if (kind == TokenKind::kLiteral && alphabet_ == Alphabet::kCharacters) {
    append_unmarked(spelling, out);
  } else if (kind != TokenKind::kOrdinary) {
    out += spelling;
  } else if (!append_decoded(alphabet_, spelling, out)) {
    kind = TokenKind::kLiteral;
    out += spelling;
  }
  const bool is_letter = alphabet_ == Alphabet::kBytes && kind == TokenKind::kOrdinary && out.size() == begin + 1;
  if (is_letter || kind == TokenKind::kByte) {
    byte_tokens_[static_cast<unsigned char>(out.back())] = static_cast<Token>(size());
  }
  texts_.ends.push_back(static_cast<uint32_t>(out.size()));
  kinds_.push_back(kind);
}

Status TokenTable::index() {
  slots_.assign(std::bit_ceil(2 * size()), kEmptySlot);
  for (Token token = 0; token < static_cast<Token>(size()); ++token) {
    if (kind(token) == TokenKind::kByte) continue;
    const std::optional<size_t> slot = slot_of(text(token));
    if (!slot) return bad_model("too many tokens have the same hash as token {}", token);
    if (slots_[*slot] == kEmptySlot || kind(token) == TokenKind::kOrdinary) slots_[*slot] = token;
  }
  return {};
}

std::optional<size_t> TokenTable::slot_of(std::string_view bytes) const {
  const size_t hash = std::hash<std::string_view>()(bytes);
  for (size_t probe = 0; probe < kMostProbes; ++probe) {
    const size_t slot = (hash + probe) & (slots_.size() - 1);
    if (slots_[slot] == kEmptySlot || text(slots_[slot]) == bytes) return slot;
  }
  return std::nullopt;
}

std::optional<Token> TokenTable::find(std::string_view bytes) const {
  const std::optional<size_t> slot = slot_of(bytes);
  return slot && slots_[*slot] != kEmptySlot ? std::optional(slots_[*slot]) : std::nullopt;
}

std::optional<Token> TokenTable::find_ordinary(std::string_view bytes) const {
  const std::optional<Token> token = find(bytes);
  return token && kind(*token) == TokenKind::kOrdinary ? token : std::nullopt;
}

Bytes TokenTable::heap_bytes() const { return heap_of(texts_) + heap_of(kinds_) + heap_of(slots_); }

}  // namespace plimsoll::tokenizing
