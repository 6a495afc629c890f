#include "text/tokenizer/merge_table.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/errors.h"
#include "formats/heap_use.h"

namespace plimsoll::tokenizing {
namespace {

constexpr int kRightShift = kRankBits + kTokenBits;

struct Rule {
  Token left;
  Token right;
  Merge merge;
};

uint64_t pack(const Rule& rule) {
  return static_cast<uint64_t>(rule.right) << kRightShift | uint64_t{rule.merge.rank} << kTokenBits |
         static_cast<uint64_t>(rule.merge.result);
}

Result<std::vector<Rule>> listed_rules(const StringList& merges, const TokenTable& vocabulary) {
  std::vector<Rule> rules;
  rules.reserve(merges.size());
  std::string bytes;
  const auto is_ordinary = [&](Token token) { return vocabulary.kind(token) == TokenKind::kOrdinary; };
  for (uint32_t rank = 0; rank < merges.size(); ++rank) {
    const std::string_view merge = merges[rank];
    const size_t space = merge.find(' ');
    if (space == std::string_view::npos || merge.size() > kMostSpellingBytes + 1) {
      return bad_model("merge {} ({:?}) is not a pair of tokens", rank, merge.substr(0, 80));
    }
    bytes.clear();
    if (!append_decoded(vocabulary.alphabet(), merge.substr(0, space), bytes)) continue;
    const size_t left_size = bytes.size();
    if (!append_decoded(vocabulary.alphabet(), merge.substr(space + 1), bytes)) continue;
    const std::optional<Token> left = vocabulary.find(std::string_view(bytes).substr(0, left_size));
    const std::optional<Token> right = vocabulary.find(std::string_view(bytes).substr(left_size));
    const std::optional<Token> result = vocabulary.find(bytes);
    if (!left || !right || !result) {
      return bad_model("merge {} ({:?}) needs a token that the vocabulary lacks", rank, merge.substr(0, 80));
    }
    // Text must not be able to merge its way to a control token.
    if (is_ordinary(*result)) rules.push_back({*left, *right, {rank, *result}});
  }
  return rules;
}

// Any two tokens that spell a third merge into it. Equal scores get equal ranks, so the leftmost pair goes first.
Result<std::vector<Rule>> scored_rules(const std::vector<double>& scores, const TokenTable& vocabulary) {
  std::vector<double> descending = scores;
  std::ranges::sort(descending, std::greater());
  std::vector<Rule> rules;
  for (Token token = 0; token < static_cast<Token>(vocabulary.size()); ++token) {
    if (vocabulary.kind(token) != TokenKind::kOrdinary) continue;
    const auto rank =
        static_cast<uint32_t>(std::ranges::lower_bound(descending, scores[token], std::greater()) - descending.begin());
    const std::string_view text = vocabulary.text(token);
    for (size_t cut = 1; cut < text.size(); ++cut) {
      const std::optional<Token> left = vocabulary.find_ordinary(text.substr(0, cut));
      const std::optional<Token> right = left ? vocabulary.find_ordinary(text.substr(cut)) : std::nullopt;
      if (!left || !right) continue;
      if (rules.size() == kMostMerges) return bad_model("the vocabulary implies more than {} merges", kMostMerges);
      rules.push_back({*left, *right, {rank, token}});
    }
  }
  return rules;
}

}  // namespace

Result<MergeTable> MergeTable::build(const Description& description, const TokenTable& vocabulary) {
  const bool listed = description.scores.empty();
  TRY_ASSIGN(const std::vector<Rule> rules,
             listed ? listed_rules(description.merges, vocabulary) : scored_rules(description.scores, vocabulary));
  MergeTable table;
  table.building_heap_bytes_ = listed ? heap_of(rules) + Bytes(4 * kMostSpellingBytes)
                                      : while_growing(heap_of(rules)) + heap_of(description.scores);

  // A counting sort by left token: each row's end moves down to its beginning as the row fills.
  std::vector<uint32_t>& begins = table.row_begins_;
  begins.resize(vocabulary.size() + 1);
  for (const Rule& rule : rules) ++begins[rule.left];
  std::inclusive_scan(begins.begin(), begins.end(), begins.begin());
  table.entries_.resize(rules.size());
  for (const Rule& rule : rules) table.entries_[--begins[rule.left]] = pack(rule);
  for (size_t left = 0; left < vocabulary.size(); ++left) {
    std::sort(table.entries_.begin() + begins[left], table.entries_.begin() + begins[left + 1]);
  }
  return table;
}

// Of a pair that is listed twice, the later rank counts, as in the `tokenizers` package.
Merge MergeTable::find(Token left, Token right) const {
  const auto begin = entries_.begin() + row_begins_[left];
  const auto end = entries_.begin() + row_begins_[left + 1];
  const auto after = std::lower_bound(begin, end, (static_cast<uint64_t>(right) + 1) << kRightShift);
  if (after == begin || after[-1] >> kRightShift != static_cast<uint64_t>(right)) return {};
  return {static_cast<uint32_t>((after[-1] >> kTokenBits) % kMostMerges), static_cast<Token>(after[-1] % kMostTokens)};
}

Bytes MergeTable::heap_bytes() const { return heap_of(row_begins_) + heap_of(entries_); }

}  // namespace plimsoll::tokenizing
