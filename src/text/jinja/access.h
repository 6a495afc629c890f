// Reaching into strings and containers.
#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace plimsoll::jinja {

// For dicts, namespaces and scopes. The pointer lasts until the next change.
const Value* find_entry(const Value& mapping, std::string_view key);
const Value* find_entry(const Value& mapping, const Value& key);
void set_entry(const Value& mapping, Value key, Value value);
// From a dict, or from a sequence of pairs.
void set_entries(const Value& mapping, const Value& source);
// A list of (key, value).
Value entries(const Value& dict);

// `object.name` prefers a method to an entry, and `object[key]` the other way round. What is missing is undefined.
Value get_attribute(const Value& object, std::string_view name);
Value get_item(const Value& object, const Value& key);
// A bound that is none takes its default.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

size_t length(const Value& value);
bool is_iterable(const Value& value);
// The list or tuple of what a loop would see.
Value iterate(const Value& value);
// The same in a container of its own.
Value collect(Kind kind, const Value& value);
// `array` is not `target`.
void append_items(const Value& target, const Value& array);

}  // namespace plimsoll::jinja
