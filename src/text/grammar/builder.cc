#include "text/grammar/builder.h"

#include <algorithm>
#include <ranges>

namespace plimsoll {
namespace {

using Op = State::Op;

constexpr uint32_t kMostIndentation = 24;
constexpr size_t kRegisterBits = 32;
constexpr size_t kMostUnordered = 250;  // each takes one of the matcher's threads
// Words that still share a start after this many forks are tried side by side, which bounds the recursion.
constexpr size_t kMostSharedBytes = 128;
constexpr size_t kBuckets = 16'381;
constexpr size_t kMostKeyBytes = size_t{1} << 20;

size_t entry_bytes(const std::string& key) { return 96 + key.size(); }

size_t common_start(std::string_view a, std::string_view b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

}  // namespace

std::bitset<256> byte_set(std::string_view bytes) {
  std::bitset<256> set;
  for (const char byte : bytes) set.set(static_cast<uint8_t>(byte));
  return set;
}

RuleKey& RuleKey::add(uint64_t number) {
  for (; number >= 128; number /= 128) bytes_ += static_cast<char>(128 + number % 128);
  bytes_ += static_cast<char>(number);
  return *this;
}

RuleKey& RuleKey::add(std::string_view text) {
  add(text.size());
  bytes_ += text;
  return *this;
}

GrammarBuilder::GrammarBuilder() : states_{{Op::kDead}, {Op::kReturn}, {Op::kEnd}}, buckets_(kBuckets), older_(3) {
  const StateId indent = placeholder();
  define(indent, either(count({.most = kMostIndentation}, any_of(byte_set(" \t"), indent)), kReturnState));
  const StateId line_breaks = literal("\n", either(literal("\n", indent), indent));
  gap_ = either(literal(" ", kReturnState), either(line_breaks, kReturnState));
}

StateId& GrammarBuilder::bucket(const State& state, std::string_view data) {
  const uint64_t operand = state.has_data() ? std::hash<std::string_view>()(data) : state.operand;
  return buckets_[((operand * 65'599 + state.next) * 31 + static_cast<uint8_t>(state.op)) % kBuckets];
}

StateId GrammarBuilder::intern(State state, std::string_view data) {
  if (full()) return kDeadState;
  StateId& newest = bucket(state, data);
  for (StateId id = newest; id != kDeadState; id = older_[id]) {
    const State& known = states_[id];
    if (known.op != state.op || known.next != state.next) continue;
    if (state.has_data() ? known.data(data_) == data : known.operand == state.operand) return id;
  }
  if (state.has_data()) state.operand = data_.size() * 256 + data.size();
  data_ += data;
  older_.push_back(newest);
  states_.push_back(state);
  return newest = static_cast<StateId>(states_.size() - 1);
}

void GrammarBuilder::shrink(size_t size) {
  for (; states_.size() > size; states_.pop_back(), older_.pop_back()) {
    const State& last = states_.back();
    const std::string_view data = last.has_data() ? last.data(data_) : std::string_view();
    if (older_.back() != states_.size() - 1) bucket(last, data) = older_.back();
    data_.erase(data_.size() - data.size());
  }
  std::erase_if(shared_, [&](const auto& entry) {
    if (entry.second >= size) shared_bytes_ -= entry_bytes(entry.first);
    return entry.second >= size;
  });
}

StateId GrammarBuilder::shared(const RuleKey& key, FunctionRef<StateId()> make) {
  if (const auto known = shared_.find(key.bytes()); known != shared_.end()) return known->second;
  const StateId rule = make();
  if (rule != kDeadState && !full() && shared_bytes_ + entry_bytes(key.bytes()) <= kMostKeyBytes) {
    shared_bytes_ += entry_bytes(key.bytes());
    shared_.emplace(key.bytes(), rule);
  }
  return rule;
}

StateId GrammarBuilder::add(Op op, uint32_t operand, StateId next) {
  return next == kDeadState ? kDeadState : intern({op, next, operand}, {});
}

StateId GrammarBuilder::digit(const Digit& digit, StateId next) {
  if (next == kDeadState || digit.low > digit.high) return kDeadState;
  return intern({Op::kDigit, next}, {reinterpret_cast<const char*>(&digit), sizeof(digit)});
}

StateId GrammarBuilder::range(uint8_t low, uint8_t high, StateId next) {
  return low <= high ? add(Op::kByte, low * 256U + high, next) : kDeadState;
}

StateId GrammarBuilder::any_of(const std::bitset<256>& bytes, StateId next) {
  StateId all = kDeadState;
  for (size_t byte = 0; byte < bytes.size(); ++byte) {
    if (!bytes[byte]) continue;
    const auto low = static_cast<uint8_t>(byte);
    while (byte + 1 < bytes.size() && bytes[byte + 1]) ++byte;
    all = either(range(low, static_cast<uint8_t>(byte), next), all);
  }
  return all;
}

StateId GrammarBuilder::literal(std::string_view text, StateId next) {
  while (!text.empty() && next != kDeadState) {
    const std::string_view last = text.substr(text.size() - std::min(text.size(), kMostTextBytes));
    next = last.size() == 1 ? range(last[0], last[0], next) : intern({Op::kText, next}, last);
    text.remove_suffix(last.size());
  }
  return next;
}

StateId GrammarBuilder::text_or(std::string_view text, StateId next, StateId otherwise) {
  while (!text.empty() && next != kDeadState) {
    std::string data(text.substr(text.size() - std::min(text.size(), kMostTextBytes)));
    text.remove_suffix(data.size());
    next = intern({Op::kTextOr, next}, data.append(reinterpret_cast<const char*>(&otherwise), sizeof(otherwise)));
  }
  return next;
}

StateId GrammarBuilder::either(StateId first, StateId second) {
  if (first == kDeadState || first == second) return second;
  return second == kDeadState ? first : add(Op::kEither, second, first);
}

StateId GrammarBuilder::call(StateId rule, StateId next) {
  if (rule == kReturnState) return next;
  return rule == kDeadState ? kDeadState : add(Op::kCall, rule, next);
}

StateId GrammarBuilder::placeholder() {
  if (full()) return kDeadState;
  older_.push_back(static_cast<StateId>(states_.size()));
  states_.push_back({Op::kEither, kDeadState, kDeadState});
  return older_.back();
}

StateId GrammarBuilder::define(StateId placeholder, StateId target) {
  if (placeholder != kDeadState) states_[placeholder] = {Op::kEither, kDeadState, target};
  return target;
}

StateId GrammarBuilder::count(CountRange counts, StateId next) {
  if (counts.most) return add(Op::kCountBelow, *counts.most, next);
  return counts.least > 0 ? add(Op::kCountUpTo, counts.least, next) : next;
}

StateId GrammarBuilder::enough(CountRange counts, StateId next) {
  return counts.least > 0 ? add(Op::kAtLeast, counts.least, next) : next;
}

StateId GrammarBuilder::one_of(std::vector<Word> words, const std::bitset<256>& strays, StateId astray) {
  std::ranges::sort(words, {}, &Word::text);
  return branch(words, 0, strays, astray);
}

// The words are sorted, and share their first `depth` bytes.
StateId GrammarBuilder::branch(std::span<const Word> words, size_t depth, const std::bitset<256>& strays,
                               StateId astray) {
  StateId all = kDeadState;
  if (depth >= kMostSharedBytes) {
    for (const Word& word : words) all = either(literal(std::string_view(word.text).substr(depth), word.next), all);
    return all;
  }
  for (; !words.empty() && words[0].text.size() == depth; words = words.subspan(1)) all = either(words[0].next, all);
  if (words.empty() && depth > 0) return all;
  std::bitset<256> unused = strays;
  while (!words.empty()) {
    const char byte = words[0].text[depth];
    const size_t same =
        std::ranges::find_if(words, [&](const Word& word) { return word.text[depth] != byte; }) - words.begin();
    const std::string_view first = std::string_view(words[0].text).substr(depth);
    const size_t run =
        astray != kDeadState ? 1 : common_start(first, std::string_view(words[same - 1].text).substr(depth));
    all = either(literal(first.substr(0, run), branch(words.first(same), depth + run, strays, astray)), all);
    unused.reset(static_cast<uint8_t>(byte));
    words = words.subspan(same);
  }
  return astray == kDeadState ? all : either(any_of(unused, astray), all);
}

StateId GrammarBuilder::none_of(std::vector<std::string_view> words, StateId astray, StateId after_word) {
  std::ranges::sort(words);
  return avoid(words, 0, astray, after_word);
}

StateId GrammarBuilder::avoid(std::span<const std::string_view> words, size_t depth, StateId astray,
                              StateId after_word) {
  StateId all = astray;
  for (; !words.empty() && words[0].size() == depth; words = words.subspan(1)) all = after_word;
  while (!words.empty()) {
    const std::string_view first = words[0].substr(depth);
    const size_t same = std::ranges::find_if(words, [&](auto word) { return word[depth] != first[0]; }) - words.begin();
    const size_t run = common_start(first, words[same - 1].substr(depth));
    const StateId rest = avoid(words.first(same), depth + run, astray, after_word);
    all = text_or(first.substr(0, 1), text_or(first.substr(1, run - 1), rest, astray), all);
    words = words.subspan(same);
  }
  return all;
}

StateId GrammarBuilder::until(std::string_view marker, StateId next, StateId exit) {
  const StateId outside = placeholder();
  const StateId begun = placeholder();
  const StateId restart = either(literal(marker.substr(0, 1), begun), exit);
  for (size_t matched = marker.size() - 1; matched > 0; --matched) {
    const StateId other = any_of(~byte_set(std::string{marker[0], marker[matched]}), outside);
    next = either(literal(marker.substr(matched, 1), next), either(restart, other));
  }
  define(begun, next);
  return define(outside, either(restart, any_of(~byte_set(marker.substr(0, 1)), outside)));
}

StateId GrammarBuilder::unless(std::string_view prefix, StateId start) {
  if (prefix.empty()) return kDeadState;
  const State state = states_[start];
  if (state.op == Op::kEither) return either(unless(prefix, state.next), unless(prefix, state.operand));
  if (state.op == Op::kText && state.data(data_)[0] == prefix[0]) {
    const std::string rest(state.data(data_).substr(1));
    return literal(prefix.substr(0, 1), unless(prefix.substr(1), literal(rest, state.next)));
  }
  const uint32_t byte = static_cast<uint8_t>(prefix[0]), low = state.operand / 256, high = state.operand % 256;
  if (state.op != Op::kByte || byte < low || byte > high) return start;
  const StateId below = byte > low ? range(low, byte - 1, state.next) : kDeadState;
  const StateId above = byte < high ? range(byte + 1, high, state.next) : kDeadState;
  return either(range(byte, byte, unless(prefix.substr(1), state.next)), either(below, above));
}

StateId GrammarBuilder::members(const Members& members, StateId next) {
  const auto impossible = [](Member member) { return member.required && member.rule == kDeadState; };
  if (next == kDeadState || std::ranges::any_of(members.listed, impossible)) return kDeadState;
  Members all = members;
  std::erase_if(all.listed, [](Member member) { return member.rule == kDeadState; });
  const auto required = static_cast<size_t>(std::ranges::count(all.listed, true, &Member::required));
  const size_t possible = all.other == kDeadState ? all.listed.size() : UINT32_MAX;
  if (all.count.empty() || all.count.least > possible || all.count.most.value_or(UINT32_MAX) < required)
    return kDeadState;
  if (all.count.least <= required) all.count.least = 0;
  if (all.count.most >= possible) all.count.most.reset();
  all.any_order = all.any_order && all.listed.size() <= kMostUnordered && required <= kRegisterBits &&
                  all.count.least <= 1 && !all.count.most;
  RuleKey key('m');
  key.add(all.other).add(all.separator).add(all.any_order ? 1 : 0).add(all.count).add(next);
  for (const Member member : all.listed) key.add(member.rule * 2U + (member.required ? 1 : 0));
  return shared(key, [&] { return all.any_order ? members_in_any_order(all, next) : members_in_order(all, next); });
}

// A member is written only if that leaves room for the required ones, and skipped only if enough others follow.
StateId GrammarBuilder::members_in_order(const Members& members, StateId next) {
  const CountRange counts = members.count;
  const auto separated = [&](StateId choice) {
    const StateId more = call(members.separator, choice);
    return counts.most ? add(Op::kBelow, *counts.most, more) : more;
  };
  next = enough(counts, next);
  StateId after_member = next;
  StateId choice = kDeadState;
  if (members.other != kDeadState) {
    after_member = placeholder();
    choice = count(counts, call(members.other, after_member));
    define(after_member, either(separated(choice), next));
  }
  CountRange left = members.other == kDeadState ? counts : CountRange{.most = counts.most};
  for (const Member member : members.listed | std::views::reverse) {
    const StateId written = count({counts.least, left.most}, call(member.rule, after_member));
    choice = either(written, member.required ? kDeadState : enough(left, choice));
    if (member.required) next = kDeadState;
    if (member.required && left.most) --*left.most;
    if (left.least > 0) --left.least;
    after_member = either(separated(choice), next);
  }
  return either(next, choice);
}

StateId GrammarBuilder::members_in_any_order(const Members& members, StateId next) {
  const StateId after_member = placeholder();
  StateId choice = call(members.other, after_member);
  uint32_t possible = 0;
  uint32_t required = 0;
  // The required members get the register's bits first. One that gets none could come twice, which is still valid.
  std::vector<Member> listed = members.listed;
  std::ranges::stable_partition(listed, &Member::required);
  for (size_t i = 0; i < listed.size(); ++i) {
    const uint32_t bit = i < kRegisterBits ? 1U << i : 0;
    const StateId written = call(listed[i].rule, after_member);
    possible |= bit;
    if (listed[i].required) required |= bit;
    choice = either(bit == 0 ? written : add(Op::kMarkOnce, bit, written), choice);
  }
  StateId more = call(members.separator, choice);
  if (members.other == kDeadState && listed.size() <= kRegisterBits) more = add(Op::kLacksSome, possible, more);
  const StateId end = add(Op::kHasAll, required, next);
  define(after_member, either(end, more));
  return either(members.count.least > 0 ? kDeadState : end, choice);
}

Grammar GrammarBuilder::finish(StateId start) && {
  states_.shrink_to_fit();
  data_.shrink_to_fit();
  return {.states = std::move(states_), .data = std::move(data_), .start = start};
}

}  // namespace plimsoll
