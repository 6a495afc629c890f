#include "text/tokenizer/word_encoder.h"

#include <algorithm>
#include <utility>

#include "text/tokenizer/unicode.h"

namespace plimsoll::tokenizing {
namespace {

// A knock-out tournament that knows the leftmost position of the lowest rank. Node i is played between nodes 2i and
// 2i + 1, and the nodes from `count` on are the positions themselves.
class Tournament {
 public:
  // The second half of `cells` holds the rank at each position.
  explicit Tournament(std::span<uint32_t> cells) : cells_(cells), count_(cells.size() / 2) {
    for (size_t node = count_ - 1; node > 0; --node) play(node);
  }

  uint32_t best() const { return winner(1); }
  uint32_t rank(size_t position) const { return cells_[count_ + position]; }

  void set_rank(size_t position, uint32_t rank) {
    cells_[count_ + position] = rank;
    for (size_t node = (count_ + position) / 2; node > 0; node /= 2) {
      const uint32_t before = cells_[node];
      play(node);
      if (cells_[node] == before && before != position) break;
    }
  }

 private:
  uint32_t winner(size_t node) const { return node < count_ ? cells_[node] : static_cast<uint32_t>(node - count_); }

  void play(size_t node) {
    const uint32_t a = winner(2 * node);
    const uint32_t b = winner(2 * node + 1);
    cells_[node] = std::pair(rank(a), a) < std::pair(rank(b), b) ? a : b;
  }

  std::span<uint32_t> cells_;
  size_t count_;
};

// A merged symbol keeps minus its width in its second and last cells, which links it to both neighbours.
size_t next_symbol(std::span<const Token> symbols, size_t at) {
  return at + (at + 1 < symbols.size() && symbols[at + 1] < 0 ? -symbols[at + 1] : 1);
}
size_t previous_symbol(std::span<const Token> symbols, size_t at) {
  return at - (symbols[at - 1] < 0 ? -symbols[at - 1] : 1);
}

}  // namespace

void WordEncoder::append(std::string_view word, std::vector<Token>& out) {
  if (const std::optional<Token> whole = options_.whole_words_first ? find_whole(word) : std::nullopt) {
    out.push_back(*whole);
    return;
  }
  const auto begin = std::ssize(out);
  append_symbols(word, out);
  if (std::ssize(out) - begin < 2) return;
  merge(std::span(out).subspan(begin));
  out.erase(std::remove_if(out.begin() + begin, out.end(), [](Token cell) { return cell < 0; }), out.end());
}

std::optional<Token> WordEncoder::find_whole(std::string_view word) const {
  if (word.size() > kMostSpellingBytes) return std::nullopt;
  if (vocabulary_.alphabet() == Alphabet::kBytes) return vocabulary_.find_ordinary(word);
  std::string bytes;
  append_unmarked(word, bytes);
  return vocabulary_.find_ordinary(bytes);
}

void WordEncoder::append_symbols(std::string_view word, std::vector<Token>& out) const {
  const bool by_bytes = vocabulary_.alphabet() == Alphabet::kBytes;
  bool after_unknown = false;
  while (!word.empty()) {
    const std::string_view letter = word.substr(0, by_bytes ? 1 : first_character(word).size);
    word.remove_prefix(letter.size());
    const std::optional<Token> token =
        by_bytes ? vocabulary_.byte_token(letter[0]) : vocabulary_.find_ordinary(letter == kSpaceMark ? " " : letter);
    if (token) out.push_back(*token);
    const bool known = token || append_bytes(letter, out);
    if (!known && options_.unknown && !(after_unknown && options_.fuses_unknown)) out.push_back(*options_.unknown);
    after_unknown = !known;
  }
}

bool WordEncoder::append_bytes(std::string_view bytes, std::vector<Token>& out) const {
  const size_t old_size = out.size();
  for (const char byte : bytes) {
    const std::optional<Token> token = vocabulary_.byte_token(byte);
    if (!token) {
      out.resize(old_size);
      return false;
    }
    out.push_back(*token);
  }
  return true;
}

void WordEncoder::merge(std::span<Token> symbols) {
  const size_t count = symbols.size();
  const auto merge_at = [&](size_t at) {
    const size_t next = next_symbol(symbols, at);
    return next < count ? merges_.find(symbols[at], symbols[next]) : Merge();
  };
  if (scratch_.size() < 2 * count) {
    scratch_ = std::vector<uint32_t>();  // so that the old block and the new are never held together
    scratch_.resize(2 * count);
  }
  for (size_t at = 0; at < count; ++at) scratch_[count + at] = merge_at(at).rank;

  Tournament pairs({scratch_.data(), 2 * count});
  for (size_t left = pairs.best(); pairs.rank(left) != kNeverMerges; left = pairs.best()) {
    const size_t right = next_symbol(symbols, left);
    const size_t end = next_symbol(symbols, right);
    symbols[left] = merge_at(left).result;
    symbols[left + 1] = symbols[right] = symbols[end - 1] = -static_cast<Token>(end - left);
    pairs.set_rank(right, kNeverMerges);
    pairs.set_rank(left, merge_at(left).rank);
    if (left > 0) {
      const size_t previous = previous_symbol(symbols, left);
      pairs.set_rank(previous, merge_at(previous).rank);
    }
  }
}

}  // namespace plimsoll::tokenizing
