#include "text/tokenizer/word_pieces.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/utf8.h"

namespace plimsoll::tokenizing {
namespace {

using Code = utf8proc_int32_t;

constexpr size_t kLongestWord = 100;  // in characters; a longer one is unknown
constexpr Code kDottedCapitalI = 0x130, kDotAbove = 0x307;

bool is_dropped(Code code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return code == 0xFFFD || category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
         category == UTF8PROC_CATEGORY_CO;
}

bool is_space(Code code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return code == '\t' || code == '\n' || code == '\r' ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_punctuation(Code code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= UTF8PROC_CATEGORY_PC && category <= (code < 0x80 ? UTF8PROC_CATEGORY_SO : UTF8PROC_CATEGORY_PO);
}

// The ranges of the `tokenizers` package.
bool is_ideograph(Code code) {
  constexpr std::pair<Code, Code> kRanges[] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                               {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
                                               {0x2F800, 0x2FA1F}};
  return std::ranges::any_of(kRanges, [&](const auto& range) { return code >= range.first && code <= range.second; });
}

class WordSpeller {
 public:
  WordSpeller(const TokenTable& vocabulary, const WordPieceOptions& options, std::vector<Token>& out)
      : vocabulary_(vocabulary), options_(options), out_(out) {}

  void add(Code code) {
    if (is_space(code)) return end_word();
    if (is_dropped(code)) return;
    const bool stands_alone = options_.splits_ideographs && is_ideograph(code);
    if (stands_alone) end_word();
    std::array<Code, 4> parts{code};  // no canonical decomposition is longer
    const utf8proc_ssize_t count =
        options_.strips_accents ? utf8proc_decompose_char(code, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr)
                                : 1;
    for (const Code part : std::span(parts).first(static_cast<size_t>(count))) {
      if (options_.strips_accents && utf8proc_category(part) == UTF8PROC_CATEGORY_MN) continue;
      add_normalized(options_.lowercases ? utf8proc_tolower(part) : part);
      if (options_.lowercases && part == kDottedCapitalI) add_normalized(kDotAbove);
    }
    if (stands_alone) end_word();
  }

  void end_word() {
    const size_t before = out_.size();
    if (characters_ > kLongestWord || (characters_ > 0 && !spell())) {
      out_.resize(before);
      out_.push_back(options_.unknown);
    }
    word_.resize(1);
    characters_ = 0;
  }

 private:
  void add_normalized(Code code) {
    const bool stands_alone = is_punctuation(code);
    if (stands_alone) end_word();
    if (++characters_ <= kLongestWord) word_ += encode_character(static_cast<char32_t>(code));
    if (stands_alone) end_word();
  }

  bool spell() {
    for (std::string_view rest = word_; !rest.empty();) {
      size_t size = rest.size();
      while (size > 0 && !vocabulary_.find_ordinary(rest.substr(0, size))) size = previous_character(rest, size);
      if (size == 0 || rest.substr(0, size) == " ") return false;
      out_.push_back(*vocabulary_.find_ordinary(rest.substr(0, size)));
      rest.remove_prefix(size);
    }
    return true;
  }

  const TokenTable& vocabulary_;
  const WordPieceOptions& options_;
  std::vector<Token>& out_;
  std::string word_ = " ";
  size_t characters_ = 0;
};

}  // namespace

void append_word_pieces(const TokenTable& vocabulary, const WordPieceOptions& options, std::string_view text,
                        std::vector<Token>& out) {
  WordSpeller speller(vocabulary, options, out);
  while (!text.empty()) {
    const Character next = first_character(text);
    speller.add(static_cast<Code>(next.code));
    text.remove_prefix(next.size);
  }
  speller.end_word();
}

}  // namespace plimsoll::tokenizing
