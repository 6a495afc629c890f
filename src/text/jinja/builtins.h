// The filters, tests, methods and functions that templates call.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "text/jinja/value.h"

namespace plimsoll::jinja {

struct CallArguments {
  Vector<Value> positional;
  std::optional<Value> named;  // a dict

  // Each looks for a parameter at its position, and then by its name.
  const Value* find(size_t position, std::string_view name) const;
  const Value& required(size_t position, std::string_view name) const;
  Value value_or_none(size_t position, std::string_view name) const;
  int64_t integer_or(size_t position, std::string_view name, int64_t fallback) const;
  bool flag(size_t position, std::string_view name) const;

  CallArguments without_first(size_t count) const;
};

// The subject is what is filtered or tested, or whose method it is. Functions ignore it.
using Builtin = Value (*)(const Value& subject, const CallArguments& arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin run;
};

// Each gives null for an unknown name.
Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name);
Builtin find_method(Kind receiver, std::string_view name);
Builtin find_function(std::string_view name);
Builtin find_string_method(std::string_view name);
Builtin find_sequence_filter(std::string_view name);

Value apply_filter(std::string_view name, const Value& subject, const CallArguments& arguments);
bool apply_test(std::string_view name, const Value& subject, const CallArguments& arguments);
bool is_filter(std::string_view name);

}  // namespace plimsoll::jinja
