#include "engine/prompt_lookup.h"

#include <algorithm>

namespace plimsoll {
namespace {

// The shortest match of each kind, and its chance before there is any record.
constexpr std::array<uint32_t, 8> kLengths{1, 2, 3, 4, 6, 10, 20, 40};
constexpr std::array<double, 8> kFirstChances{0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97};
constexpr double kWeightOfFirst = 8;
constexpr float kMemory = 0.98F;

size_t kind_of(uint32_t matched) {
  return static_cast<size_t>(std::ranges::upper_bound(kLengths, matched) - kLengths.begin()) - 1;
}

}  // namespace

// A match that has just grown is still the longest, so only a miss needs a search.
void PromptLookup::follow(std::span<const Token> text) {
  for (; has_match() && seen_ < text.size(); ++seen_, ++source_) {
    const bool right = text[source_] == text[seen_];
    Record& record = records_[kind_of(matched_)];
    record = {record.right * kMemory + (right ? 1.0F : 0.0F), record.all * kMemory + 1};
    matched_ = right ? matched_ + 1 : 0;
  }
  seen_ = text.size();
  if (!has_match()) search(text);
}

// Of equally long matches, the latest.
void PromptLookup::search(std::span<const Token> text) {
  const size_t end = text.size();
  for (size_t source = end; source-- > 1 && matched_ < kLengths.back();) {
    const size_t most = std::min<size_t>(source, kLengths.back());
    uint32_t length = 0;
    while (length < most && text[source - 1 - length] == text[end - 1 - length]) ++length;
    if (length <= matched_) continue;
    matched_ = length;
    source_ = source;
  }
}

double PromptLookup::chance(uint32_t index) const {
  const size_t kind = kind_of(matched_ + index);
  return (records_[kind].right + kWeightOfFirst * kFirstChances[kind]) / (records_[kind].all + kWeightOfFirst);
}

}  // namespace plimsoll
