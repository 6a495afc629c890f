// What a reply may be: a nondeterministic automaton over bytes whose rules call one another. Each call of a rule has
// one register, which starts at zero and counts characters or items, or marks the properties that have been written.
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

struct State {
  enum class Op : uint8_t {
    kDead,
    kReturn,
    kEnd,         // the reply may end here
    kByte,        // takes a byte from operand / 256 to operand % 256
    kEither,      // goes to `next` and to the operand
    kCall,        // runs the rule that starts at the operand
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
  StateId start = kDeadState;
  const Tokenizer* tokenizer = nullptr;  // the model's, which outlives every request
  StructureTokens structure;
};

}  // namespace plimsoll
