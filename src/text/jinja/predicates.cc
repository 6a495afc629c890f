// Jinja's tests: `value is name`.
#include <array>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/unicode.h"

namespace plimsoll::jinja {
namespace {

template <Kind... kKinds>
Value has_kind(const Value& subject, const CallArguments& /*arguments*/) {
  return Value::boolean((subject.is(kKinds) || ...));
}

Value defined(const Value& subject, const CallArguments& /*arguments*/) {
  return Value::boolean(!subject.is(Kind::kUndefined));
}

Value iterable(const Value& subject, const CallArguments& /*arguments*/) {
  return Value::boolean(is_iterable(subject));
}
Value escaped(const Value& subject, const CallArguments& /*arguments*/) { return Value::boolean(subject.is_markup()); }

Value names_filter(const Value& subject, const CallArguments& /*arguments*/) {
  return Value::boolean(is_filter(subject.bytes()));
}

template <bool kTruth>
Value is_boolean(const Value& subject, const CallArguments& /*arguments*/) {
  return Value::boolean(subject.is(Kind::kBool) && truthy(subject) == kTruth);
}

template <Operator kOp>
Value compares(const Value& subject, const CallArguments& arguments) {
  return Value::boolean(compare(kOp, subject, arguments.required(0, "other")));
}

Value same_as(const Value& subject, const CallArguments& arguments) {
  const Value& other = arguments.required(0, "other");
  if (subject.kind() != other.kind()) return Value::boolean(false);
  return Value::boolean(subject.is_container() ? &subject.contents() == &other.contents() : equal(subject, other));
}

Value has_remainder(const Value& number, const Value& divisor, int64_t remainder) {
  return Value::boolean(equal(calculate(Operator::kModulo, number, divisor), Value::integer(remainder)));
}

template <int kRemainder>
Value has_parity(const Value& subject, const CallArguments& /*arguments*/) {
  return has_remainder(subject, Value::integer(2), kRemainder);
}

Value divisible_by(const Value& subject, const CallArguments& arguments) {
  return has_remainder(subject, arguments.required(0, "num"), 0);
}

template <bool kUpper>
Value has_case(const Value& subject, const CallArguments& arguments) {
  return find_string_method(kUpper ? "isupper" : "islower")(stringify(subject), arguments);
}

// An undefined value passes for a sequence and for a callable, as in Jinja.
constexpr auto kTests = std::to_array<NamedBuiltin>({
    {"defined", defined},
    {"undefined", has_kind<Kind::kUndefined>},
    {"none", has_kind<Kind::kNone>},
    {"string", has_kind<Kind::kString>},
    {"mapping", has_kind<Kind::kDict>},
    {"boolean", has_kind<Kind::kBool>},
    {"integer", has_kind<Kind::kInteger>},
    {"float", has_kind<Kind::kFloat>},
    {"number", has_kind<Kind::kBool, Kind::kInteger, Kind::kFloat>},
    {"sequence", has_kind<Kind::kUndefined, Kind::kString, Kind::kList, Kind::kTuple, Kind::kDict>},
    {"callable", has_kind<Kind::kUndefined, Kind::kLoop, Kind::kMacro, Kind::kMethod, Kind::kFunction>},
    {"iterable", iterable},
    {"escaped", escaped},
    {"filter", names_filter},
    {"true", is_boolean<true>},
    {"false", is_boolean<false>},
    {"sameas", same_as},
    {"odd", has_parity<1>},
    {"even", has_parity<0>},
    {"divisibleby", divisible_by},
    {"lower", has_case<false>},
    {"upper", has_case<true>},
    {"in", compares<Operator::kIn>},
    {"==", compares<Operator::kEqual>},
    {"eq", compares<Operator::kEqual>},
    {"equalto", compares<Operator::kEqual>},
    {"!=", compares<Operator::kNotEqual>},
    {"ne", compares<Operator::kNotEqual>},
    {"<", compares<Operator::kLess>},
    {"lt", compares<Operator::kLess>},
    {"lessthan", compares<Operator::kLess>},
    {"<=", compares<Operator::kLessOrEqual>},
    {"le", compares<Operator::kLessOrEqual>},
    {">", compares<Operator::kGreater>},
    {"gt", compares<Operator::kGreater>},
    {"greaterthan", compares<Operator::kGreater>},
    {">=", compares<Operator::kGreaterOrEqual>},
    {"ge", compares<Operator::kGreaterOrEqual>},
});

}  // namespace

bool apply_test(std::string_view name, const Value& subject, const CallArguments& arguments) {
  RenderBudget::spend(1);
  const Builtin test = find_builtin(kTests, name);
  if (test == nullptr) fail("there is no test named '{}'", excerpt(name));
  return truthy(test(subject, arguments));
}

}  // namespace plimsoll::jinja
