// The parts of JSON that every schema shares.
#pragma once

#include <cstdint>

#include "text/grammar/builder.h"

namespace plimsoll {

// A set of JSON's types.
using JsonTypes = uint8_t;
constexpr JsonTypes kNullType = 1;
constexpr JsonTypes kBooleanType = 2;
constexpr JsonTypes kIntegerType = 4;
constexpr JsonTypes kFractionType = 8;
constexpr JsonTypes kStringType = 16;
constexpr JsonTypes kArrayType = 32;
constexpr JsonTypes kObjectType = 64;
constexpr JsonTypes kNumberTypes = kIntegerType | kFractionType;
constexpr JsonTypes kAnyType = 127;

struct JsonRules {
  explicit JsonRules(GrammarBuilder& grammar);

  // What follows a string's opening quote. Like all that counts, it uses the register of the rule that it is in.
  StateId string_rest(CountRange length, StateId next) const;

  GrammarBuilder& builder;
  StateId non_ascii;  // one character of valid UTF-8
  StateId character;  // of a string, plain or escaped
  StateId integer;
  StateId number;
  StateId comma;
};

}  // namespace plimsoll
