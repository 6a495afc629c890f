#pragma once

#include <algorithm>
#include <bitset>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "text/grammar/grammar.h"

namespace plimsoll {

// How many characters or items there may be.
struct CountRange {
  uint32_t least = 0;
  std::optional<uint32_t> most;

  bool empty() const { return most && *most < least; }
  bool bounds() const { return least > 0 || most; }
  bool holds(size_t count) const { return count >= least && (!most || count <= *most); }
  CountRange operator&(CountRange other) const {
    return {std::max(least, other.least), most && (!other.most || most < other.most) ? most : other.most};
  }
};

// Says what a rule is made from, so that it is made once.
class RuleKey {
 public:
  explicit RuleKey(char kind) : bytes_(1, kind) {}

  RuleKey& add(uint64_t number);
  RuleKey& add(std::string_view text);
  RuleKey& add(CountRange counts) { return add(counts.least).add(counts.most ? *counts.most : UINT64_MAX); }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// Builds a grammar from its end: each call takes the state that follows and gives the state to enter. Whatever leads
// only to kDeadState is kDeadState itself. Equal states are one state.
class GrammarBuilder {
 public:
  struct Word {
    std::string text;
    StateId next;
  };
  struct Member {
    StateId rule;
    bool required;
  };
  struct Members {
    std::vector<Member> listed;
    StateId other = kDeadState;  // a rule that may be used any number of times
    StateId separator = kReturnState;
    bool any_order = false;  // holds for up to 250 members, 32 of them required, unless they have to be counted
    CountRange count;
  };

  GrammarBuilder();

  StateId add(State::Op op, uint32_t operand, StateId next);
  StateId range(uint8_t low, uint8_t high, StateId next);
  StateId any_of(const std::bitset<256>& bytes, StateId next);
  StateId literal(std::string_view text, StateId next);
  StateId digit(const Digit& digit, StateId next);
  // A long list of alternatives should grow in `second`, which is followed without recursion.
  StateId either(StateId first, StateId second);
  StateId call(StateId rule, StateId next);

  // What make() gives, or gave for the same key. Loops need this to be shared, since no two placeholders are equal.
  StateId shared(const RuleKey& key, FunctionRef<StateId()> make);

  // For loops: a state that goes wherever define() later says.
  StateId placeholder();
  StateId define(StateId placeholder, StateId target);

  // Goes before each thing that is counted, and before the end.
  StateId count(CountRange counts, StateId next);
  StateId enough(CountRange counts, StateId next);

  // Nothing, a space, or one or two line breaks and some indentation.
  StateId gap(StateId next) { return call(gap_, next); }
  // One of the words. At the first byte that leaves all of them, if it is one of `strays`, goes to `astray`.
  StateId one_of(std::vector<Word> words, const std::bitset<256>& strays = {}, StateId astray = kDeadState);
  // Follows the words as far as the text does. It then goes to `after_word` if the text so far is one of them, and to
  // `astray` if not. No word may be longer than 128 bytes.
  StateId none_of(std::vector<std::string_view> words, StateId astray, StateId after_word);
  // Any bytes up to the first `marker`, whose first byte occurs in it only once. `exit` may be taken at any point.
  StateId until(std::string_view marker, StateId next, StateId exit = kDeadState);
  // What `start` allows, but for the texts that begin with `prefix`. No rule may be called within that prefix.
  StateId unless(std::string_view prefix, StateId start);
  // Each listed member at most once. It uses the register of the rule that it is in.
  StateId members(const Members& members, StateId next);

  // Once it is full, it gives only dead states.
  bool full() const { return states_.size() == kMostStates || bytes() + kMostStateBytes > kMostGrammarBytes; }
  size_t size() const { return states_.size(); }
  // The work done for all its schemas, which their budgets share.
  size_t& steps() { return steps_; }
  // Forgets the states made since it had this size.
  void shrink(size_t size);
  Grammar finish(StateId start) &&;

  // The most that it holds while it grows.
  static constexpr size_t kMostHeap = size_t{3} << 20;

 private:
  static constexpr size_t kMostStateBytes = sizeof(State) + kMostTextBytes + sizeof(StateId);

  size_t bytes() const { return states_.size() * sizeof(State) + data_.size(); }
  StateId& bucket(const State& state, std::string_view data);
  StateId intern(State state, std::string_view data);
  StateId text_or(std::string_view text, StateId next, StateId otherwise);
  StateId avoid(std::span<const std::string_view> words, size_t depth, StateId astray, StateId after_word);
  StateId branch(std::span<const Word> words, size_t depth, const std::bitset<256>& strays, StateId astray);
  StateId members_in_order(const Members& members, StateId next);
  StateId members_in_any_order(const Members& members, StateId next);

  std::vector<State> states_;
  std::string data_;
  // A hash table of the states, each chained to an older one. A placeholder is in no chain, and is linked to itself.
  std::vector<StateId> buckets_;
  std::vector<StateId> older_;
  std::map<std::string, StateId> shared_;
  size_t shared_bytes_ = 0;
  size_t steps_ = 0;
  StateId gap_ = kDeadState;
};

std::bitset<256> byte_set(std::string_view bytes);

}  // namespace plimsoll
