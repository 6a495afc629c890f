#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/grammar.h"

namespace plimsoll {

// How many characters or items there may be.
struct CountRange {
  uint32_t least = 0;
  std::optional<uint32_t> most;

  bool empty() const { return most && *most < least; }
  bool bounds() const { return least > 0 || most; }
};

// Builds a grammar from its end: each call takes the state that follows and gives the state to enter. Whatever leads
// only to kDeadState is kDeadState itself.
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
    bool any_order = false;  // holds for up to 32 members
  };

  GrammarBuilder();

  StateId add(State::Op op, uint32_t operand, StateId next);
  StateId range(uint8_t low, uint8_t high, StateId next);
  StateId any_of(const std::bitset<256>& bytes, StateId next);
  StateId literal(std::string_view text, StateId next);
  // A long list of alternatives should grow in `second`, which is followed without recursion.
  StateId either(StateId first, StateId second);
  StateId call(StateId rule, StateId next);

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
  // Any bytes up to the first `marker`, whose first byte occurs in it only once. `exit` may be taken at any point.
  StateId until(std::string_view marker, StateId next, StateId exit = kDeadState);
  // What `start` allows, but for the texts that begin with `prefix`. No rule may be called within that prefix.
  StateId unless(std::string_view prefix, StateId start);
  // Each listed member at most once. It uses the register of the rule that it is in.
  StateId members(const Members& members, StateId next);

  // Once it is full, it gives only dead states.
  bool full() const { return states_.size() == kMostStates; }
  size_t size() const { return states_.size(); }
  // Forgets the states made since it had this size.
  void shrink(size_t size) { states_.resize(size); }
  Grammar finish(StateId start) &&;

 private:
  StateId branch(std::span<const Word> words, size_t depth, const std::bitset<256>& strays, StateId astray);
  StateId members_in_order(const Members& members, StateId next);
  StateId members_in_any_order(const Members& members, StateId next);

  std::vector<State> states_;
  StateId gap_ = kDeadState;
};

std::bitset<256> byte_set(std::string_view bytes);

}  // namespace plimsoll
