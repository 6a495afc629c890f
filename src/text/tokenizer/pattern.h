// Regular expressions as tokenizer.json writes them (Oniguruma's dialect), run by PCRE2.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "plimsoll/bytes.h"

struct pcre2_real_code_8;
struct pcre2_real_match_data_8;
struct pcre2_real_match_context_8;

namespace plimsoll::tokenizing {

struct FreePcre2 {
  void operator()(pcre2_real_code_8* code) const;
  void operator()(pcre2_real_match_data_8* data) const;
  void operator()(pcre2_real_match_context_8* context) const;
};

struct TextRange {
  size_t begin = 0;
  size_t end = 0;

  size_t size() const { return end - begin; }
};

class Pattern {
 public:
  static Result<Pattern> compile(std::string_view source);
  // The pattern that matches just `text`.
  static std::string literal(std::string_view text);

  // An allowance for the pattern and its machine code, which is the same on every processor.
  Bytes heap_bytes() const;
  Bytes compiling_heap_bytes() const;

 private:
  friend class Searcher;
  std::unique_ptr<pcre2_real_code_8, FreePcre2> code_;
};

// One thread's working memory for searches.
class Searcher {
 public:
  Searcher();

  // The first match at or after `from`. The text must be valid UTF-8.
  Result<std::optional<TextRange>> find(const Pattern& pattern, std::string_view text, size_t from);

 private:
  std::unique_ptr<pcre2_real_match_data_8, FreePcre2> data_;
  std::unique_ptr<pcre2_real_match_context_8, FreePcre2> context_;
};

}  // namespace plimsoll::tokenizing
