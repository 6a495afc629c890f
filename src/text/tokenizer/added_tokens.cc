#include "text/tokenizer/added_tokens.h"

#include <algorithm>
#include <utility>

#include "formats/heap_use.h"
#include "text/tokenizer/unicode.h"

namespace plimsoll::tokenizing {
namespace {

// A spelling that is not whole characters would cut the text inside one.
bool can_be_found(const AddedToken& token) { return !token.text.empty() && is_utf8(token.text); }
bool is_in_raw_text(const AddedToken& token) {
  return !token.normalized || token.control || looks_like_tag(token.text);
}

}  // namespace

bool Trust::covers(TextRange range) const {
  const auto candidate = std::ranges::lower_bound(ranges, range.end, {}, &TextRange::end);
  return candidate != ranges.end() && candidate->begin <= range.begin;
}

AddedTokens AddedTokens::for_raw_text(const std::vector<AddedToken>& tokens) {
  AddedTokens result;
  for (const AddedToken& token : tokens) {
    if (can_be_found(token) && is_in_raw_text(token)) result.add(token, token.text);
  }
  result.sort();
  return result;
}

AddedTokens AddedTokens::for_normalized_text(const std::vector<AddedToken>& tokens, const Normalizer& normalizer) {
  AddedTokens result;
  std::string storage;
  for (const AddedToken& token : tokens) {
    if (can_be_found(token) && !is_in_raw_text(token)) result.add(token, normalizer.apply(token.text, storage));
  }
  result.sort();
  return result;
}

void AddedTokens::add(const AddedToken& token, std::string_view text) {
  entries_.push_back({static_cast<uint32_t>(texts_.size()), static_cast<uint32_t>(text.size()), token.id, token.control,
                      looks_like_tag(token.text) && !token.is_html, token.strips_left, token.strips_right});
  texts_ += text;
  first_bytes_.set(static_cast<unsigned char>(text[0]));
}

// Of tokens with the same text, the one with the lowest id stays.
void AddedTokens::sort() {
  std::ranges::sort(entries_, {}, [&](const Entry& entry) { return std::pair(text_of(entry), entry.token); });
  const auto repeats = std::ranges::unique(entries_, {}, [&](const Entry& entry) { return text_of(entry); });
  entries_.erase(repeats.begin(), repeats.end());
}

std::string_view AddedTokens::text_of(const Entry& entry) const {
  return std::string_view(texts_).substr(entry.begin, entry.size);
}

// Walks the sorted entries as a trie: after each byte, the candidates are those that start with the bytes so far.
const AddedTokens::Entry* AddedTokens::longest_at(std::string_view text, size_t at, const Trust& trust) const {
  const Entry* longest = nullptr;
  std::span<const Entry> candidates = entries_;
  for (size_t depth = 0; at + depth < text.size() && !candidates.empty(); ++depth) {
    const auto byte_of = [&](const Entry& entry) { return static_cast<unsigned char>(texts_[entry.begin + depth]); };
    candidates = std::ranges::equal_range(candidates, static_cast<unsigned char>(text[at + depth]), {}, byte_of);
    if (candidates.empty() || candidates.front().size != depth + 1) continue;
    const Entry& entry = candidates.front();
    const bool needs_trust = entry.control || (entry.tag && !trust.tags_anywhere);
    if (!needs_trust || trust.covers({at, at + entry.size})) longest = &entry;
    candidates = candidates.subspan(1);
  }
  return longest;
}

std::optional<AddedTokens::Found> AddedTokens::find(std::string_view text, size_t from, const Trust& trust) const {
  for (size_t at = from; at < text.size(); ++at) {
    if (!first_bytes_[static_cast<unsigned char>(text[at])]) continue;
    const Entry* entry = longest_at(text, at, trust);
    if (entry == nullptr) continue;
    TextRange range{at, at + entry->size};
    if (entry->strips_left) range.begin -= trailing_space_size(text.substr(from, at - from));
    if (entry->strips_right) range.end += leading_space_size(text.substr(range.end));
    return Found{entry->token, range};
  }
  return std::nullopt;
}

Bytes AddedTokens::heap_bytes() const { return heap_of(texts_) + heap_of(entries_); }

}  // namespace plimsoll::tokenizing
