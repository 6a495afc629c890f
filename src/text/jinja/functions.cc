// The global functions of Jinja, and those that transformers adds.
#include <array>
#include <ctime>
#include <string>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/unicode.h"

namespace plimsoll::jinja {
namespace {

constexpr size_t kMostMessageBytes = 1000;
constexpr size_t kMostDateFormatBytes = 256;

Value range(const Value& /*subject*/, const CallArguments& arguments) {
  const bool has_start = arguments.positional.size() > 1;
  const Value start = Value::integer(has_start ? arguments.positional[0].as_integer() : 0);
  const Value stop = Value::integer(arguments.required(has_start ? 1 : 0, "stop").as_integer());
  const Value step = Value::integer(arguments.integer_or(2, "step", 1));
  // Rounding the negated quotient down rounds the count up.
  const int64_t negated =
      calculate(Operator::kFloorDivide, calculate(Operator::kSubtract, start, stop), step).as_integer();
  if (negated < -kMostRangeItems) fail("a range cannot have more than {} items", kMostRangeItems);
  Value list = Value::container(Kind::kList);
  if (negated >= 0) return list;
  RenderBudget::spend(static_cast<uint64_t>(-negated) / 4);
  list.items().reserve(static_cast<size_t>(-negated));
  for (int64_t i = 0; i < -negated; ++i) {
    list.items().push_back(Value::integer(start.as_integer() + i * step.as_integer()));
  }
  return list;
}

template <Kind kKind>
Value mapping(const Value& /*subject*/, const CallArguments& arguments) {
  Value result = Value::container(kKind);
  find_method(Kind::kDict, "update")(result, arguments);
  return result;
}

Value raise_exception(const Value& /*subject*/, const CallArguments& arguments) {
  const Value message = stringify(arguments.required(0, "message"));
  throw TemplateError(bad_usage("{}", excerpt(message.bytes(), kMostMessageBytes)));
}

Value strftime_now(const Value& /*subject*/, const CallArguments& arguments) {
  const std::string_view format = arguments.required(0, "format").bytes();
  if (format.size() > kMostDateFormatBytes) fail("a date format cannot be longer than {} bytes", kMostDateFormatBytes);
  RenderBudget::spend(256);
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::string date(4 * kMostDateFormatBytes, '\0');
  date.resize(std::strftime(date.data(), date.size(), std::string(format).c_str(), &local));
  return Value::string(Text(date, false));
}

constexpr auto kFunctions = std::to_array<NamedBuiltin>({
    {"range", range},
    {"dict", mapping<Kind::kDict>},
    {"namespace", mapping<Kind::kNamespace>},
    {"raise_exception", raise_exception},
    {"strftime_now", strftime_now},
});

}  // namespace

Builtin find_function(std::string_view name) { return find_builtin(kFunctions, name); }

}  // namespace plimsoll::jinja
