#include "text/jinja/builtins.h"

#include <algorithm>

#include "text/jinja/access.h"
#include "text/jinja/operators.h"
#include "text/jinja/unicode.h"

namespace plimsoll::jinja {

const Value* CallArguments::find(size_t position, std::string_view name) const {
  if (position < positional.size()) return &positional[position];
  return named ? find_entry(*named, name) : nullptr;
}

const Value& CallArguments::required(size_t position, std::string_view name) const {
  const Value* value = find(position, name);
  if (value == nullptr) fail("the argument '{}' is missing", excerpt(name));
  return *value;
}

Value CallArguments::value_or_none(size_t position, std::string_view name) const {
  const Value* value = find(position, name);
  return value != nullptr ? *value : Value::none();
}

int64_t CallArguments::integer_or(size_t position, std::string_view name, int64_t fallback) const {
  const Value value = value_or_none(position, name);
  return value.is(Kind::kNone) ? fallback : value.as_integer();
}

bool CallArguments::flag(size_t position, std::string_view name) const { return truthy(value_or_none(position, name)); }

CallArguments CallArguments::without_first(size_t count) const {
  RenderBudget::spend(positional.size());
  const std::span rest = std::span(positional).subspan(std::min(count, positional.size()));
  return {{rest.begin(), rest.end()}, named};
}

Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &NamedBuiltin::name);
  return found == table.end() ? nullptr : found->run;
}

}  // namespace plimsoll::jinja
