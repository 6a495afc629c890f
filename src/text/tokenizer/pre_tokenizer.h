// Cuts normalised text into the words that merging works on.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/tokenizer/pattern.h"

namespace plimsoll::tokenizing {

// What becomes of a match.
enum class SplitBehavior : uint8_t { kIsolated, kRemoved, kMergedWithPrevious, kMergedWithNext, kContiguous };

struct Split {
  std::string pattern;
  SplitBehavior behavior = SplitBehavior::kIsolated;
  bool inverted = false;  // what lies between the matches counts as the matches
};

// Puts a space before a piece that starts without one.
struct PrefixSpace {};

// Writes spaces as SentencePiece does, and may put one before a piece that starts without.
struct MarkSpaces {
  enum class Prefix : uint8_t { kNever, kFirst, kAlways } prefix = Prefix::kAlways;
};

using PreTokenizerStep = std::variant<Split, PrefixSpace, MarkSpaces>;

class PreTokenizer {
 public:
  using WordSink = std::function<void(std::string_view)>;

  static Result<PreTokenizer> compile(std::vector<PreTokenizerStep> steps);

  // Hands over the words as it finds them, so no list of them is kept. `first` says that `text` starts the prompt.
  Status split(std::string_view text, bool first, Searcher& searcher, const WordSink& sink) const;

  bool adds_space_prefix() const;
  Bytes heap_bytes() const;
  Bytes compiling_heap_bytes() const;

 private:
  class Run;
  std::vector<PreTokenizerStep> steps_;
  std::vector<std::optional<Pattern>> patterns_;  // by step
};

}  // namespace plimsoll::tokenizing
