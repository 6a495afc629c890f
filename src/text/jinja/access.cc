#include "text/jinja/access.h"

#include <algorithm>

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/unicode.h"

namespace plimsoll::jinja {
namespace {

Value bound_method(const Value& object, Value name) {
  Value method = Value::container(Kind::kMethod, {std::move(name)});
  method.contents().context = object;
  return method;
}

Value get_position(const Value& sequence, int64_t index) {
  const auto size = static_cast<int64_t>(length(sequence));
  if (index < -size || index >= size) return {};
  const auto position = static_cast<size_t>(index < 0 ? index + size : index);
  if (sequence.is_array()) return sequence.items()[position];
  const size_t offset = offset_of_character(sequence.bytes(), position);
  return sequence.substring(offset, next_character(sequence.bytes(), offset));
}

struct Stride {
  int64_t first;
  int64_t step;
  int64_t count;
};

Stride resolve_slice(int64_t size, const Value& start, const Value& stop, const Value& step_or_none) {
  const int64_t step = step_or_none.is(Kind::kNone) ? 1 : std::clamp(step_or_none.as_integer(), -size - 1, size + 1);
  if (step == 0) fail("a slice's step cannot be zero");
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = size + low;
  const auto resolve = [&](const Value& bound, int64_t fallback) {
    if (bound.is(Kind::kNone)) return fallback;
    const int64_t index = bound.as_integer();
    return std::clamp(index < 0 ? index + size : index, low, high);
  };
  const int64_t first = resolve(start, step > 0 ? low : high);
  const int64_t last = resolve(stop, step > 0 ? high : low);
  return {first, step, std::max<int64_t>(0, (last - first + step + (step > 0 ? -1 : 1)) / step)};
}

Value slice_string(const Value& string, const Stride& stride) {
  if (stride.count == 0) return string.substring(0, 0);
  const Text text = string.text();
  const std::string_view bytes = text.bytes();
  size_t offset = offset_of_character(bytes, static_cast<size_t>(stride.first));
  if (stride.step == 1) {
    return string.substring(offset,
                            offset + offset_of_character(bytes.substr(offset), static_cast<size_t>(stride.count)));
  }
  TextBuffer buffer;
  for (int64_t i = 0; i < stride.count; ++i) {
    for (int64_t moved = 0; i > 0 && moved < std::abs(stride.step); ++moved) {
      offset = stride.step > 0 ? next_character(bytes, offset) : previous_character(bytes, offset);
    }
    buffer.append(text.between(offset, next_character(bytes, offset)));
  }
  return Value::string(std::move(buffer));
}

}  // namespace

const Value* find_entry(const Value& mapping, std::string_view key) {
  const Vector<Value>& items = mapping.items();
  RenderBudget::spend(1 + items.size() / 8);
  for (size_t i = 0; i < items.size(); i += 2) {
    if (!items[i].is(Kind::kString)) continue;
    const std::string_view candidate = items[i].bytes();
    if (candidate.size() != key.size()) continue;
    RenderBudget::spend(key.size() / 128);
    if (candidate == key) return &items[i + 1];
  }
  return nullptr;
}

const Value* find_entry(const Value& mapping, const Value& key) {
  if (key.is(Kind::kString)) return find_entry(mapping, key.bytes());
  const Vector<Value>& items = mapping.items();
  for (size_t i = 0; i < items.size(); i += 2) {
    if (equal(items[i], key)) return &items[i + 1];
  }
  return nullptr;
}

void set_entry(const Value& mapping, Value key, Value value) {
  Vector<Value>& items = mapping.items();
  if (const Value* found = find_entry(mapping, key)) {
    items[static_cast<size_t>(found - items.data())] = std::move(value);
    return;
  }
  items.push_back(std::move(key));
  items.push_back(std::move(value));
}

void set_entries(const Value& mapping, const Value& source) {
  for (const Value& entry : source.is(Kind::kDict) ? entries(source) : iterate(source)) {
    const Value pair = iterate(entry);
    if (pair.items().size() != 2) entry.fail_as_not("a key and a value");
    set_entry(mapping, pair.items()[0], pair.items()[1]);
  }
}

Value entries(const Value& dict) {
  if (!dict.is(Kind::kDict)) dict.fail_as_not("a dict");
  Value pairs = Value::container(Kind::kList);
  for (size_t i = 0; i < dict.items().size(); i += 2) {
    pairs.items().push_back(Value::container(Kind::kTuple, {dict.items()[i], dict.items()[i + 1]}));
  }
  return pairs;
}

Value get_attribute(const Value& object, std::string_view name) {
  if (object.is(Kind::kUndefined)) object.fail_as_not("an object");
  if (find_method(object.kind(), name) != nullptr) return bound_method(object, Value::borrowed(name, false));
  const Value* entry = object.is(Kind::kDict) || object.is(Kind::kNamespace) ? find_entry(object, name) : nullptr;
  return entry != nullptr ? *entry : Value::undefined(name);
}

Value get_item(const Value& object, const Value& key) {
  if (object.is(Kind::kUndefined)) object.fail_as_not("an object");
  if (object.is(Kind::kDict) || object.is(Kind::kNamespace)) {
    if (const Value* entry = find_entry(object, key)) return *entry;
  }
  if (key.is_integral() && (object.is_array() || object.is(Kind::kString))) {
    return get_position(object, key.as_integer());
  }
  if (key.is(Kind::kString) && find_method(object.kind(), key.bytes()) != nullptr) return bound_method(object, key);
  return {};
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is_array() && !object.is(Kind::kString)) object.fail_as_not("a string or a list");
  const Stride stride = resolve_slice(static_cast<int64_t>(length(object)), start, stop, step);
  if (object.is(Kind::kString)) return slice_string(object, stride);
  Value part = Value::container(object.kind());
  RenderBudget::spend(static_cast<uint64_t>(stride.count) / 4);
  part.items().reserve(static_cast<size_t>(stride.count));
  for (int64_t i = 0; i < stride.count; ++i) part.items().push_back(object.begin()[stride.first + i * stride.step]);
  return part;
}

size_t length(const Value& value) {
  if (value.is(Kind::kUndefined)) return 0;
  if (value.is_array()) return value.items().size();
  if (value.is(Kind::kDict)) return value.items().size() / 2;
  if (!value.is(Kind::kString)) value.fail_as_not("something with a length");
  RenderBudget::spend_on_scan(value.text().size());
  return count_characters(value.bytes());
}

bool is_iterable(const Value& value) {
  return value.is(Kind::kUndefined) || (value.kind() >= Kind::kString && value.kind() <= Kind::kDict);
}

Value iterate(const Value& value) {
  if (value.is_array()) return value;
  if (!is_iterable(value)) value.fail_as_not("something to loop over");
  Value list = Value::container(Kind::kList);
  Vector<Value>& items = list.items();
  if (value.is(Kind::kGenerator)) {
    items.swap(value.items());
    return list;
  }
  items.reserve(length(value));
  RenderBudget::spend(items.capacity());
  if (value.is(Kind::kDict)) {
    for (size_t i = 0; i < value.items().size(); i += 2) items.push_back(value.items()[i]);
  } else if (value.is(Kind::kString)) {
    const std::string_view bytes = value.bytes();
    for (size_t i = 0; i < bytes.size(); i = next_character(bytes, i)) {
      items.push_back(value.substring(i, next_character(bytes, i)));
    }
  }
  return list;
}

Value collect(Kind kind, const Value& value) {
  Value copy = Value::container(kind);
  append_items(copy, iterate(value));
  return copy;
}

void append_items(const Value& target, const Value& array) {
  RenderBudget::spend(1 + array.items().size() / 4);
  target.items().insert(target.items().end(), array.begin(), array.end());
}

}  // namespace plimsoll::jinja
