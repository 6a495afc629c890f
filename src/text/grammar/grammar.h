// What a reply may be: a nondeterministic automaton over bytes whose rules call one another. Each call of a rule has
// one register, which starts at zero and counts characters or items, marks the properties that have been written, or
// holds the remainder of a number.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "plimsoll/chat.h"

namespace plimsoll {

class Tokenizer;

using StateId = uint16_t;

// Every grammar starts with these three states.
constexpr StateId kDeadState = 0;
constexpr StateId kReturnState = 1;
constexpr StateId kEndState = 2;
constexpr size_t kMostStates = 65535;
// Of a grammar's states and data together.
constexpr size_t kMostGrammarBytes = size_t{576} << 10;
constexpr size_t kMostTextBytes = 32;  // of one state

struct State {
  enum class Op : uint8_t {
    kDead,
    kReturn,
    kEnd,         // the reply may end here
    kByte,        // takes a byte from operand / 256 to operand % 256
    kText,        // takes the bytes that are its data
    kTextOr,      // likewise, but at a byte that differs goes to the state that ends its data
    kDigit,       // takes a digit, as the Digit that is its data says
    kEither,      // goes to `next` and to the operand
    kCall,        // runs the rule that starts at the operand
    kCallSet,     // likewise, for one array whose items must differ, or one object whose keys must
    kBelow,       // passes while the register is below the operand
    kCountBelow,  // passes while the register is below the operand, and adds one
    kCountUpTo,   // always passes, and adds one until the operand is reached
    kAtLeast,     // passes once the register has reached the operand
    kMarkOnce,    // passes if the operand's bit is clear, and sets it
    kHasAll,      // passes if all the operand's bits are set
    kLacksSome,   // passes unless they are
  };

  Op op = Op::kDead;
  StateId next = kDeadState;
  uint32_t operand = 0;

  bool has_data() const { return op == Op::kText || op == Op::kTextOr || op == Op::kDigit; }
  // Its part of the grammar's data.
  std::string_view data(std::string_view all) const { return {all.data() + operand / 256, operand % 256}; }
};

// A digit of a number that must be a multiple of `modulus`, or must not. The register is the remainder of the number so
// far, with zeros for the digits to come. A digit is taken only if those can still make the number right.
struct Digit {
  uint32_t modulus;
  uint32_t place;        // what a 1 adds here
  uint32_t rest_least;   // what the digits to come add at least
  uint32_t rest_spread;  // and how much more they can add
  uint8_t low;
  uint8_t high;
  uint16_t is_multiple;
};

// The control tokens that give a reply its structure. Grammar and parser both read them as their spellings.
struct StructureTokens {
  std::vector<std::pair<Token, std::string>> spellings;

  std::string_view text(Token token, std::string_view piece) const {
    if (!piece.empty()) return piece;
    for (const auto& [id, spelling] : spellings) {
      if (id == token) return spelling;
    }
    return {};
  }
};

class Grammar {
 public:
  std::vector<State> states;
  std::string data;
  StateId start = kDeadState;
  const Tokenizer* tokenizer = nullptr;  // the model's, which outlives every request
  StructureTokens structure;
};

}  // namespace plimsoll
