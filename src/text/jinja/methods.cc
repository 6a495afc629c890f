// The methods of dicts, lists and tuples. transformers forbids those that change a container; we allow them, because
// templates in GGUF files use them and the caller's data is never touched.
#include <algorithm>
#include <array>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

namespace plimsoll::jinja {
namespace {

Value get(const Value& self, const CallArguments& arguments) {
  const Value* entry = find_entry(self, arguments.required(0, "key"));
  return entry != nullptr ? *entry : arguments.value_or_none(1, "default");
}

Value pairs(const Value& self, const CallArguments& /*arguments*/) { return entries(self); }
Value keys(const Value& self, const CallArguments& /*arguments*/) { return iterate(self); }

Value values(const Value& self, const CallArguments& /*arguments*/) {
  Value list = iterate(self);
  for (size_t i = 0; i < list.items().size(); ++i) list.items()[i] = self.items()[2 * i + 1];
  return list;
}

Value copy(const Value& self, const CallArguments& /*arguments*/) {
  Value duplicate = Value::container(self.kind());
  append_items(duplicate, self);
  return duplicate;
}

Value update(const Value& self, const CallArguments& arguments) {
  if (!arguments.positional.empty()) set_entries(self, arguments.positional[0]);
  if (arguments.named) set_entries(self, *arguments.named);
  return Value::none();
}

// Removes `count` items, and gives the last of them.
Value take_out(const Value& self, int64_t first, int64_t count) {
  Vector<Value>& items = self.items();
  RenderBudget::spend((items.size() - static_cast<size_t>(first)) / 4);
  Value taken = self.begin()[first + count - 1];
  items.erase(items.begin() + first, items.begin() + first + count);
  return taken;
}

Value pop_entry(const Value& self, const CallArguments& arguments) {
  const Value* entry = find_entry(self, arguments.required(0, "key"));
  return entry != nullptr ? take_out(self, entry - self.begin() - 1, 2) : arguments.required(1, "default");
}

Value pop_item(const Value& self, const CallArguments& arguments) {
  const int64_t size = std::ssize(self.items());
  const int64_t index = arguments.integer_or(0, "index", -1);
  if (index < -size || index >= size) fail("cannot pop item {} of a list of {}", index, size);
  return take_out(self, index < 0 ? index + size : index, 1);
}

Value append(const Value& self, const CallArguments& arguments) {
  self.items().push_back(arguments.required(0, "item"));
  return Value::none();
}

Value extend(const Value& self, const CallArguments& arguments) {
  append_items(self, collect(Kind::kList, arguments.required(0, "items")));
  return Value::none();
}

Value count(const Value& self, const CallArguments& arguments) {
  const Value& wanted = arguments.required(0, "item");
  return Value::integer(std::ranges::count_if(self, [&](const Value& item) { return equal(item, wanted); }));
}

Value index(const Value& self, const CallArguments& arguments) {
  const Value& wanted = arguments.required(0, "item");
  const Value* found = std::ranges::find_if(self, [&](const Value& item) { return equal(item, wanted); });
  if (found == self.end()) fail("'index' did not find its item");
  return Value::integer(found - self.begin());
}

constexpr auto kDictMethods = std::to_array<NamedBuiltin>({
    {"get", get},
    {"items", pairs},
    {"keys", keys},
    {"values", values},
    {"copy", copy},
    {"update", update},
    {"pop", pop_entry},
});

constexpr auto kTupleMethods = std::to_array<NamedBuiltin>({{"count", count}, {"index", index}});

constexpr auto kListMethods = std::to_array<NamedBuiltin>({
    {"count", count},
    {"index", index},
    {"copy", copy},
    {"append", append},
    {"extend", extend},
    {"pop", pop_item},
});

}  // namespace

Builtin find_method(Kind receiver, std::string_view name) {
  switch (receiver) {
    case Kind::kString:
      return find_string_method(name);
    case Kind::kDict:
      return find_builtin(kDictMethods, name);
    case Kind::kList:
      return find_builtin(kListMethods, name);
    case Kind::kTuple:
      return find_builtin(kTupleMethods, name);
    default:
      return nullptr;
  }
}

}  // namespace plimsoll::jinja
