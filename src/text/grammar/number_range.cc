#include "text/grammar/number_range.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <numeric>
#include <string>

namespace plimsoll {
namespace {

using Wide = unsigned __int128;

constexpr size_t kMostIntegerDigits = 18;
constexpr size_t kMostWholeDigits = 15;
constexpr size_t kMostDecimals = 12;
constexpr size_t kMostStepDecimals = 9;
constexpr double kExactIntegers = 0x1p53;

// How numbers are written. A remainder is that of all their digits, without the point.
struct Layout {
  size_t whole_digits = 0;
  size_t decimals = 0;
  uint64_t modulus = 1;
  bool is_multiple = true;
};

Wide power_of_ten(size_t exponent) { return exponent == 0 ? 1 : 10 * power_of_ten(exponent - 1); }

Wide value_of(std::string_view digits) {
  Wide value = 0;
  for (const char digit : digits) value = value * 10 + (digit - '0');
  return value;
}

// The digits of a number's shortest decimal form, which is what the schema's author wrote, and how many are whole.
std::pair<std::string, size_t> decimal_digits(double number) {
  std::array<char, 400> buffer{};
  const char* end = std::to_chars(buffer.data(), buffer.data() + buffer.size(), number, std::chars_format::fixed).ptr;
  std::string digits(static_cast<const char*>(buffer.data()), end);
  const size_t point = std::min(digits.find('.'), digits.size());
  std::erase(digits, '.');
  return {digits, point};
}

// A bound that is not negative as digits of a fixed width, one more than any number has, rounded up or down.
std::string fixed_digits(double bound, const Layout& layout, bool up) {
  // Such a bound may have been rounded when it was read.
  if (bound >= kExactIntegers) bound = std::nextafter(bound, up ? INFINITY : 0.0);
  auto [digits, point] = decimal_digits(std::min(bound, static_cast<double>(power_of_ten(layout.whole_digits))));
  digits.insert(0, layout.whole_digits + 1 - point, '0');
  const size_t width = layout.whole_digits + 1 + layout.decimals;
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
  Magnitudes(GrammarBuilder& builder, const Layout& layout) : builder_(builder), layout_(layout) {
    if (layout.modulus > 1) end_ = builder.add(layout.is_multiple ? State::Op::kBelow : State::Op::kAtLeast, 1, end_);
  }

  StateId within(double least, double most) {
    if (least > most) return kDeadState;
    const std::string low = fixed_digits(least, layout_, true);
    const std::string high = fixed_digits(most, layout_, false);
    StateId all = kDeadState;
    for (size_t whole = layout_.whole_digits; whole > 0; --whole) {
      const size_t padding = layout_.whole_digits + 1 - whole;
      std::string shortest(low.size(), '0');
      if (whole > 1) shortest[padding] = '1';
      const std::string longest = std::string(padding, '0').append(whole + layout_.decimals, '9');
      const std::string_view from = std::max(low, shortest);
      const std::string_view to = std::min(high, longest);
      if (from <= to && has_any(from, to)) all = builder_.either(digit(from.substr(padding), to.substr(padding)), all);
    }
    return all;
  }

 private:
  bool has_any(std::string_view low, std::string_view high) const {
    if (layout_.is_multiple) return value_of(high) - value_of(high) % layout_.modulus >= value_of(low);
    return low != high || value_of(low) % layout_.modulus != 0;
  }

  // With these digits to come: the point where it is due, and the end where the rest may be zeros.
  StateId rest(std::string_view low, std::string_view high) {
    if (low.empty()) return end_;
    const bool is_unbounded = all_are(low, '0') && all_are(high, '9');
    if (is_unbounded && unbounded_[low.size()] != kDeadState) return unbounded_[low.size()];
    StateId digits = is_unbounded ? digit_then('0', '9', low.substr(1), high.substr(1)) : digit(low, high);
    if (low.size() == layout_.decimals) digits = builder_.literal(".", digits);
    if (low.size() <= layout_.decimals && all_are(low, '0')) digits = builder_.either(digits, end_);
    return is_unbounded ? unbounded_[low.size()] = digits : digits;
  }

  StateId digit_then(uint8_t first, uint8_t last, std::string_view low, std::string_view high) {
    if (first > last || builder_.full()) return kDeadState;
    if (layout_.modulus == 1) return builder_.range(first, last, rest(low, high));
    const Digit digit{
        .modulus = static_cast<uint32_t>(layout_.modulus),
        .place = static_cast<uint32_t>(power_of_ten(low.size()) % layout_.modulus),
        .rest_least = static_cast<uint32_t>(value_of(low) % layout_.modulus),
        .rest_spread = static_cast<uint32_t>(std::min<Wide>(value_of(high) - value_of(low), layout_.modulus)),
        .low = first,
        .high = last,
        .is_multiple = layout_.is_multiple};
    return builder_.digit(digit, rest(low, high));
  }

  StateId digit(std::string_view low, std::string_view high) {
    if (low[0] == high[0]) return digit_then(low[0], low[0], low.substr(1), high.substr(1));
    const std::string zeros(low.size() - 1, '0');
    const std::string nines(low.size() - 1, '9');
    const int low_is_free = low.substr(1) == zeros ? 1 : 0;
    const int high_is_free = high.substr(1) == nines ? 1 : 0;
    const StateId lowest = digit_then(low[0], low[0] - low_is_free, low.substr(1), nines);
    const StateId highest = digit_then(high[0] + high_is_free, high[0], zeros, high.substr(1));
    const StateId between = digit_then(low[0] + 1 - low_is_free, high[0] - 1 + high_is_free, zeros, nines);
    return builder_.either(lowest, builder_.either(highest, between));
  }

  GrammarBuilder& builder_;
  Layout layout_;
  StateId end_ = kReturnState;
  std::array<StateId, kMostWholeDigits + kMostDecimals> unbounded_{};  // by the digits to come
};

Layout layout_of(Numbers kind, std::optional<NumberStep> step) {
  // With 15 digits in all, a fraction is still one when it is read as a double.
  if (kind == Numbers::kNoIntegers) return {9, 6, 1'000'000, false};
  if (!step) return kind == Numbers::kAll ? Layout{kMostWholeDigits, kMostDecimals} : Layout{kMostIntegerDigits};
  if (kind == Numbers::kIntegers) {
    return {kMostIntegerDigits, 0,
            step->units / std::gcd(step->units, static_cast<uint32_t>(power_of_ten(step->decimals)))};
  }
  // 5.0 and 0.50 are multiples of 5 and of 0.5.
  const size_t spare = step->units <= UINT32_MAX / 10 ? 1 : 0;
  return {kMostWholeDigits - step->decimals, step->decimals + spare,
          step->units * static_cast<uint64_t>(power_of_ten(spare))};
}

}  // namespace

std::optional<NumberStep> NumberStep::of(double step) {
  if (!(step > 0) || step > UINT32_MAX) return std::nullopt;
  const auto [digits, point] = decimal_digits(step);
  if (digits.size() - point > kMostStepDecimals || value_of(digits) > UINT32_MAX) return std::nullopt;
  return NumberStep{static_cast<uint32_t>(value_of(digits)), static_cast<uint32_t>(digits.size() - point)};
}

std::optional<NumberStep> NumberStep::common_multiple(NumberStep other) const {
  const uint32_t finest = std::max(decimals, other.decimals);
  const auto mine = static_cast<uint64_t>(units * power_of_ten(finest - decimals));
  const auto theirs = static_cast<uint64_t>(other.units * power_of_ten(finest - other.decimals));
  const Wide both = Wide{mine / std::gcd(mine, theirs)} * theirs;
  return both > UINT32_MAX ? std::nullopt : std::optional(NumberStep{static_cast<uint32_t>(both), finest});
}

bool NumberStep::divides(double value) const {
  auto [digits, point] = decimal_digits(std::abs(value));
  if (digits.size() > point + decimals) return false;
  digits.resize(point + decimals, '0');
  uint64_t remainder = 0;
  for (const char digit : digits) remainder = (remainder * 10 + (digit - '0')) % units;
  return remainder == 0;
}

StateId numbers_within(GrammarBuilder& builder, Numbers kind, NumberRange range, std::optional<NumberStep> step) {
  const Layout layout = layout_of(kind, step);
  RuleKey key('n');
  key.add(static_cast<uint8_t>(kind)).add(layout.whole_digits).add(layout.decimals).add(layout.modulus);
  key.add(std::bit_cast<uint64_t>(range.least)).add(std::bit_cast<uint64_t>(range.most));
  return builder.shared(key, [&] {
    Magnitudes magnitudes(builder, layout);
    // Adding zero turns -0 into 0.
    const StateId positive = magnitudes.within(std::max(0.0, range.least), range.most + 0.0);
    const StateId negative = magnitudes.within(std::max(std::numeric_limits<double>::min(), -range.most), -range.least);
    return builder.either(positive, builder.literal("-", negative));
  });
}

}  // namespace plimsoll
