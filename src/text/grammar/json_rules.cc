#include "text/grammar/json_rules.h"

namespace plimsoll {
namespace {

// So that every integer fits 64 bits, and every number a double.
constexpr int kMostDigits = 18;
constexpr int kMostExponentDigits = 2;

// The well-formed sequences of the Unicode standard's table 3-7.
StateId non_ascii_rule(GrammarBuilder& b) {
  const StateId one = b.range(0x80, 0xBF, kReturnState);
  const StateId two = b.range(0x80, 0xBF, one);
  StateId all = b.range(0xC2, 0xDF, one);
  all = b.either(b.range(0xE0, 0xE0, b.range(0xA0, 0xBF, one)), all);
  all = b.either(b.range(0xE1, 0xEC, two), all);
  all = b.either(b.range(0xED, 0xED, b.range(0x80, 0x9F, one)), all);
  all = b.either(b.range(0xEE, 0xEF, two), all);
  all = b.either(b.range(0xF0, 0xF0, b.range(0x90, 0xBF, two)), all);
  all = b.either(b.range(0xF1, 0xF3, b.range(0x80, 0xBF, two)), all);
  return b.either(b.range(0xF4, 0xF4, b.range(0x80, 0x8F, two)), all);
}

// What follows \u. Surrogates come only in pairs.
StateId code_unit(GrammarBuilder& b) {
  const std::bitset<256> hex = byte_set("0123456789abcdefABCDEF");
  const std::bitset<256> d = byte_set("dD");
  const StateId last_two = b.any_of(hex, b.any_of(hex, kReturnState));
  const StateId low = b.literal("\\u", b.any_of(d, b.any_of(byte_set("cdefCDEF"), last_two)));
  const StateId pair = b.any_of(byte_set("89abAB"), b.any_of(hex, b.any_of(hex, low)));
  return b.either(b.any_of(hex & ~d, b.any_of(hex, last_two)),
                  b.any_of(d, b.either(b.range('0', '7', last_two), pair)));
}

StateId character_rule(GrammarBuilder& b, StateId non_ascii) {
  const StateId escape = b.either(b.any_of(byte_set("\"\\/bfnrt"), kReturnState), b.literal("u", code_unit(b)));
  StateId all = b.either(b.literal("\\", escape), non_ascii);
  all = b.either(b.range(' ', '!', kReturnState), all);
  all = b.either(b.range('#', '[', kReturnState), all);
  return b.either(b.range(']', 0x7F, kReturnState), all);
}

StateId digits_up_to(GrammarBuilder& b, int count, StateId next) {
  StateId rest = next;
  for (int i = 0; i < count; ++i) rest = b.either(b.range('0', '9', rest), next);
  return rest;
}

StateId whole_part(GrammarBuilder& b, StateId next) {
  const StateId digits = b.either(b.literal("0", next), b.range('1', '9', digits_up_to(b, kMostDigits - 1, next)));
  return b.either(b.literal("-", digits), digits);
}

StateId number_rule(GrammarBuilder& b) {
  const StateId power = b.range('0', '9', digits_up_to(b, kMostExponentDigits - 1, kReturnState));
  const StateId signed_power = b.either(b.any_of(byte_set("+-"), power), power);
  const StateId exponent = b.either(b.any_of(byte_set("eE"), signed_power), kReturnState);
  const StateId fraction = b.literal(".", b.range('0', '9', digits_up_to(b, kMostDigits - 1, exponent)));
  return whole_part(b, b.either(fraction, exponent));
}

}  // namespace

JsonRules::JsonRules(GrammarBuilder& grammar)
    : builder(grammar),
      non_ascii(non_ascii_rule(grammar)),
      character(character_rule(grammar, non_ascii)),
      integer(whole_part(grammar, kReturnState)),
      number(number_rule(grammar)),
      comma(grammar.literal(",", grammar.gap(kReturnState))) {}

StateId JsonRules::string_rest(CountRange length, StateId next) const {
  if (length.empty() || next == kDeadState) return kDeadState;
  return builder.shared(RuleKey('s').add(length).add(next), [&] {
    const StateId loop = builder.placeholder();
    const StateId end = builder.enough(length, builder.literal("\"", next));
    return builder.define(loop, builder.either(end, builder.count(length, builder.call(character, loop))));
  });
}

}  // namespace plimsoll
