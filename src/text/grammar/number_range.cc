#include "text/grammar/number_range.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

namespace plimsoll {
namespace {

constexpr size_t kWholeDigits = 15;
constexpr size_t kFractionDigits = 12;
constexpr double kTooLarge = 1e15;

// A bound from 0 to below kTooLarge as digits of a fixed width, without the point. It is rounded up or down from its
// shortest decimal form, which is what the schema's author wrote.
std::string fixed_digits(double bound, size_t decimals, bool up) {
  std::array<char, 400> buffer{};
  const char* end = std::to_chars(buffer.data(), buffer.data() + buffer.size(), bound, std::chars_format::fixed).ptr;
  std::string digits(static_cast<const char*>(buffer.data()), end);
  const size_t point = std::min(digits.find('.'), digits.size());
  std::erase(digits, '.');
  digits.insert(0, kWholeDigits + 1 - point, '0');  // one more, for a carry
  const size_t width = kWholeDigits + 1 + decimals;
  const bool inexact = digits.size() > width;
  digits.resize(width, '0');
  if (up && inexact) {
    const size_t last = digits.find_last_not_of('9');
    ++digits[last];
    std::fill(digits.begin() + static_cast<ptrdiff_t>(last) + 1, digits.end(), '0');
  }
  return digits;
}

bool all_are(std::string_view digits, char digit) { return digits.find_first_not_of(digit) == std::string_view::npos; }

// Compares a number with both bounds, digit by digit.
class Magnitudes {
 public:
  Magnitudes(GrammarBuilder& builder, size_t decimals, StateId next)
      : builder_(builder), decimals_(decimals), next_(next) {
    unbounded_[0] = next;
    for (size_t left = 1; left < kWholeDigits + decimals; ++left) {
      unbounded_[left] = before_digit(left, builder.range('0', '9', unbounded_[left - 1]), true);
    }
  }

  StateId within(double least, double most) {
    if (least > most || least >= kTooLarge) return kDeadState;
    const std::string low = fixed_digits(least, decimals_, true);
    const std::string high = fixed_digits(std::min(most, kTooLarge - 1), decimals_, false);
    StateId all = kDeadState;
    for (size_t whole = 1; whole <= kWholeDigits; ++whole) {
      const size_t padding = kWholeDigits + 1 - whole;
      std::string shortest(low.size(), '0');
      if (whole > 1) shortest[padding] = '1';
      const std::string longest = std::string(padding, '0').append(whole + decimals_, '9');
      const std::string_view from = std::max(low, shortest);
      const std::string_view to = std::min(high, longest);
      if (from <= to) all = builder_.either(digit(from.substr(padding), to.substr(padding)), all);
    }
    return all;
  }

 private:
  // With `left` digits to come: the point where it is due, and the end where the rest may be zeros.
  StateId before_digit(size_t left, StateId digits, bool zeros_fit) {
    if (left == decimals_) digits = builder_.literal(".", digits);
    return left <= decimals_ && zeros_fit ? builder_.either(digits, next_) : digits;
  }

  StateId rest(std::string_view low, std::string_view high) {
    if (all_are(low, '0') && all_are(high, '9')) return unbounded_[low.size()];
    return before_digit(low.size(), digit(low, high), all_are(low, '0'));
  }

  StateId digit(std::string_view low, std::string_view high) {
    const size_t left = low.size() - 1;
    if (low[0] == high[0]) return builder_.range(low[0], low[0], rest(low.substr(1), high.substr(1)));
    const StateId lowest = builder_.range(low[0], low[0], rest(low.substr(1), std::string(left, '9')));
    const StateId highest = builder_.range(high[0], high[0], rest(std::string(left, '0'), high.substr(1)));
    const StateId between = builder_.range(low[0] + 1, high[0] - 1, unbounded_[left]);
    return builder_.either(lowest, builder_.either(highest, between));
  }

  GrammarBuilder& builder_;
  size_t decimals_;
  StateId next_;
  std::array<StateId, kWholeDigits + kFractionDigits> unbounded_{};  // by the digits to come
};

}  // namespace

StateId numbers_within(GrammarBuilder& builder, NumberRange range, bool fractions, StateId next) {
  Magnitudes magnitudes(builder, fractions ? kFractionDigits : 0, next);
  // Adding zero turns -0 into 0.
  const StateId positive = magnitudes.within(std::max(0.0, range.least), range.most + 0.0);
  const StateId negative = magnitudes.within(std::max(std::numeric_limits<double>::min(), -range.most), -range.least);
  return builder.either(positive, builder.literal("-", negative));
}

}  // namespace plimsoll
