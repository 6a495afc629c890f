#include "text/grammar/builder.h"

#include <algorithm>
#include <ranges>

namespace plimsoll {
namespace {

using Op = State::Op;

constexpr uint32_t kMostIndentation = 24;
constexpr size_t kRegisterBits = 32;
// Words that still share a start after this many forks are tried side by side, which bounds the recursion.
constexpr size_t kMostSharedBytes = 128;

}  // namespace

std::bitset<256> byte_set(std::string_view bytes) {
  std::bitset<256> set;
  for (const char byte : bytes) set.set(static_cast<uint8_t>(byte));
  return set;
}

GrammarBuilder::GrammarBuilder() : states_{{Op::kDead}, {Op::kReturn}, {Op::kEnd}} {
  const StateId indent = placeholder();
  define(indent, either(count({.most = kMostIndentation}, any_of(byte_set(" \t"), indent)), kReturnState));
  const StateId line_breaks = literal("\n", either(literal("\n", indent), indent));
  gap_ = either(literal(" ", kReturnState), either(line_breaks, kReturnState));
}

StateId GrammarBuilder::add(Op op, uint32_t operand, StateId next) {
  if (next == kDeadState || full()) return kDeadState;
  states_.push_back({op, next, operand});
  return static_cast<StateId>(states_.size() - 1);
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
  for (const char byte : text | std::views::reverse) next = range(byte, byte, next);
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

StateId GrammarBuilder::placeholder() { return add(Op::kEither, kDeadState, kEndState); }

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
  if (depth == kMostSharedBytes) {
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
    all = either(range(byte, byte, branch(words.first(same), depth + 1, strays, astray)), all);
    unused.reset(static_cast<uint8_t>(byte));
    words = words.subspan(same);
  }
  return astray == kDeadState ? all : either(any_of(unused, astray), all);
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
  const uint32_t byte = static_cast<uint8_t>(prefix[0]), low = state.operand / 256, high = state.operand % 256;
  if (state.op != Op::kByte || byte < low || byte > high) return start;
  const StateId below = byte > low ? range(low, byte - 1, state.next) : kDeadState;
  const StateId above = byte < high ? range(byte + 1, high, state.next) : kDeadState;
  return either(range(byte, byte, unless(prefix.substr(1), state.next)), either(below, above));
}

StateId GrammarBuilder::members(const Members& members, StateId next) {
  const auto impossible = [](Member member) { return member.required && member.rule == kDeadState; };
  if (next == kDeadState || std::ranges::any_of(members.listed, impossible)) return kDeadState;
  return members.any_order && members.listed.size() <= kRegisterBits ? members_in_any_order(members, next)
                                                                     : members_in_order(members, next);
}

StateId GrammarBuilder::members_in_order(const Members& members, StateId next) {
  StateId after_member = placeholder();
  StateId choice = call(members.other, after_member);
  define(after_member, either(call(members.separator, choice), next));
  for (const Member member : members.listed | std::views::reverse) {
    if (member.required) next = kDeadState;
    choice = either(call(member.rule, after_member), member.required ? kDeadState : choice);
    after_member = either(call(members.separator, choice), next);
  }
  return either(next, choice);
}

StateId GrammarBuilder::members_in_any_order(const Members& members, StateId next) {
  const StateId after_member = placeholder();
  StateId choice = call(members.other, after_member);
  uint32_t possible = 0;
  uint32_t required = 0;
  for (size_t i = 0; i < members.listed.size(); ++i) {
    const Member member = members.listed[i];
    const uint32_t bit = 1U << i;
    if (member.rule != kDeadState) possible |= bit;
    if (member.required) required |= bit;
    choice = either(add(Op::kMarkOnce, bit, call(member.rule, after_member)), choice);
  }
  StateId more = call(members.separator, choice);
  if (members.other == kDeadState) more = add(Op::kLacksSome, possible, more);
  const StateId end = add(Op::kHasAll, required, next);
  define(after_member, either(end, more));
  return either(end, choice);
}

Grammar GrammarBuilder::finish(StateId start) && {
  states_.shrink_to_fit();
  return {.states = std::move(states_), .start = start};
}

}  // namespace plimsoll
