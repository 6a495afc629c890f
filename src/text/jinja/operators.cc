#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "text/jinja/access.h"
#include "text/jinja/formatting.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace plimsoll::jinja {
namespace {

[[noreturn]] void fail_to_combine(std::string_view verb, const Value& a, const Value& b) {
  if (a.is(Kind::kUndefined)) a.fail_as_not("a value");
  if (b.is(Kind::kUndefined)) b.fail_as_not("a value");
  fail("cannot {} {} and {}", verb, a.type_name(), b.type_name());
}

[[noreturn]] void overflow() { fail("an integer does not fit 64 bits"); }

bool equal_dicts(const Value& a, const Value& b) {
  if (a.items().size() != b.items().size()) return false;
  for (size_t i = 0; i < a.items().size(); i += 2) {
    const Value* other = find_entry(b, a.items()[i]);
    if (other == nullptr || !equal(a.items()[i + 1], *other)) return false;
  }
  return true;
}

int64_t multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) overflow();
  return product;
}

int64_t power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 != 0) result = multiply(result, base);
    if (exponent > 1) base = multiply(base, base);
  }
  return result;
}

// Division rounds down, so a remainder has the sign of the divisor.
int64_t calculate_integers(Operator op, int64_t a, int64_t b) {
  if (op == Operator::kMultiply) return multiply(a, b);
  if (op == Operator::kPower) return power(a, b);
  if (op == Operator::kAdd || op == Operator::kSubtract) {
    int64_t sum = 0;
    if (op == Operator::kAdd ? __builtin_add_overflow(a, b, &sum) : __builtin_sub_overflow(a, b, &sum)) overflow();
    return sum;
  }
  if (b == 0) fail("division by zero");
  if (b == -1) return op == Operator::kModulo ? 0 : multiply(a, b);
  const int64_t borrow = a % b != 0 && (a < 0) != (b < 0) ? 1 : 0;
  return op == Operator::kModulo ? a % b + borrow * b : a / b - borrow;
}

double calculate_reals(Operator op, double a, double b) {
  if (op == Operator::kAdd) return a + b;
  if (op == Operator::kSubtract) return a - b;
  if (op == Operator::kMultiply) return a * b;
  if (op == Operator::kPower) return std::pow(a, b);
  if (b == 0) fail("division by zero");
  if (op == Operator::kDivide) return a / b;
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return op == Operator::kModulo ? std::copysign(remainder, b) : std::round((a - remainder) / b);
}

Value concatenate(const Value& a, const Value& b) {
  TextBuffer buffer;
  buffer.reserve(a.text().size() + b.text().size());
  buffer.append(a.text());
  buffer.append(b.text());
  return Value::string(std::move(buffer));
}

Value add_sequences(const Value& a, const Value& b) {
  if (a.is(Kind::kString) && b.is(Kind::kString)) {
    return a.is_markup() || b.is_markup() ? concatenate(escape_html(a), escape_html(b)).as_markup() : concatenate(a, b);
  }
  if (!a.is_array() || a.kind() != b.kind()) fail_to_combine("add", a, b);
  Value sum = Value::container(a.kind());
  sum.items().reserve(a.items().size() + b.items().size());
  append_items(sum, a);
  append_items(sum, b);
  return sum;
}

Value repeat(const Value& sequence, int64_t times) {
  if (sequence.is(Kind::kString)) {
    TextBuffer buffer;
    buffer.append_repeated(sequence.text(), times);
    return Value::string(std::move(buffer));
  }
  if (!sequence.is_array()) sequence.fail_as_not("something to multiply");
  Value repeated = Value::container(sequence.kind());
  for (int64_t i = 0; i < times && !sequence.items().empty(); ++i) append_items(repeated, sequence);
  return repeated;
}

}  // namespace

bool truthy(const Value& value) {
  if (value.is_number()) return value.as_real() != 0;
  if (value.is(Kind::kString)) return !value.text().empty();
  if (value.is_array() || value.is(Kind::kDict)) return !value.items().empty();
  return !value.is_absent();
}

bool equal(const Value& a, const Value& b) {
  RenderBudget::spend(1);
  if (a.is_number() && b.is_number()) return std::is_eq(order(a, b));
  if (a.kind() != b.kind()) return false;
  if (a.is(Kind::kString)) {
    if (a.text().size() != b.text().size()) return false;
    RenderBudget::spend_on_copy(a.text().size());
    return a.bytes() == b.bytes();
  }
  if (a.is_absent() || &a.contents() == &b.contents()) return true;
  const RenderBudget::Level level;
  if (a.is_array()) return std::ranges::equal(a.items(), b.items(), equal);
  return a.is(Kind::kDict) && equal_dicts(a, b);
}

std::partial_ordering order(const Value& a, const Value& b) {
  RenderBudget::spend(1);
  if (a.is_integral() && b.is_integral()) return a.as_integer() <=> b.as_integer();
  if (a.is_number() && b.is_number()) return a.as_real() <=> b.as_real();
  if (a.is(Kind::kString) && b.is(Kind::kString)) {
    RenderBudget::spend_on_copy(std::min(a.text().size(), b.text().size()));
    return a.bytes() <=> b.bytes();
  }
  if (!a.is_array() || a.kind() != b.kind()) fail_to_combine("order", a, b);
  const RenderBudget::Level level;
  const auto [left, right] = std::mismatch(a.begin(), a.end(), b.begin(), b.end(), equal);
  if (left != a.end() && right != b.end()) return order(*left, *right);
  return a.items().size() <=> b.items().size();
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is(Kind::kString)) return find_bytes(whole.bytes(), part.bytes()) != kNotFound;
  if (whole.is(Kind::kDict)) return find_entry(whole, part) != nullptr;
  const Value items = iterate(whole);
  return std::ranges::any_of(items, [&](const Value& item) { return equal(item, part); });
}

bool compare(Operator op, const Value& a, const Value& b) {
  switch (op) {
    case Operator::kEqual:
      return equal(a, b);
    case Operator::kNotEqual:
      return !equal(a, b);
    case Operator::kLess:
      return std::is_lt(order(a, b));
    case Operator::kLessOrEqual:
      return std::is_lteq(order(a, b));
    case Operator::kGreater:
      return std::is_gt(order(a, b));
    case Operator::kGreaterOrEqual:
      return std::is_gteq(order(a, b));
    default:
      return contains(b, a) == (op == Operator::kIn);
  }
}

Value calculate(Operator op, const Value& a, const Value& b) {
  if (op == Operator::kConcatenate) return concatenate(stringify(a), stringify(b));
  if (a.is_number() && b.is_number()) {
    const bool fractional = op == Operator::kDivide || (op == Operator::kPower && b.as_real() < 0);
    if (fractional || !a.is_integral() || !b.is_integral()) {
      return Value::real(calculate_reals(op, a.as_real(), b.as_real()));
    }
    return Value::integer(calculate_integers(op, a.as_integer(), b.as_integer()));
  }
  if (op == Operator::kAdd) return add_sequences(a, b);
  if (op == Operator::kMultiply) return a.is_integral() ? repeat(b, a.as_integer()) : repeat(a, b.as_integer());
  if (op == Operator::kModulo && a.is(Kind::kString)) return format_with_percents(a.text(), b);
  fail_to_combine("calculate with", a, b);
}

int64_t truncate(double number) {
  if (std::isnan(number) || std::abs(number) >= 0x1p63) overflow();
  return static_cast<int64_t>(number);
}

}  // namespace plimsoll::jinja
