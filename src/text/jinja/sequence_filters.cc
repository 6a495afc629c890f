#include <algorithm>
#include <array>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/sorting.h"
#include "text/jinja/strings.h"

namespace plimsoll::jinja {
namespace {

// The keys that an attribute such as "function.name" or "0" leads through; none for none.
Value path_of(const Value& attribute) {
  if (attribute.is(Kind::kNone)) return Value::container(Kind::kList);
  if (!attribute.is(Kind::kString)) return Value::container(Kind::kList, {attribute});
  Value path = split(attribute, Value::borrowed(".", false), -1);
  for (Value& key : path.items()) {
    if (truthy(find_string_method("isdigit")(key, {}))) key = apply_filter("int", key, {});
  }
  return path;
}

// A new list of that attribute of each item.
Value pluck(const Value& sequence, const Value& attribute, const Value& fallback = Value::none()) {
  const Value path = path_of(attribute);
  Value list = collect(Kind::kList, sequence);
  for (Value& item : list.items()) {
    for (const Value& key : path) {
      RenderBudget::spend(1);
      item = get_item(item, key);
      if (item.is(Kind::kUndefined) && !fallback.is(Kind::kNone)) item = fallback;
    }
  }
  return list;
}

Value keys_of(const Value& array, const Value& attribute, bool case_sensitive) {
  Value keys = pluck(array, attribute);
  for (Value& key : keys.items()) {
    if (!case_sensitive && key.is(Kind::kString)) key = change_case(key.text(), Casing::kLower);
  }
  return keys;
}

// `map` and `select` take anything false for empty.
Value iterate_if_true(const Value& subject) { return iterate(truthy(subject) ? subject : Value()); }

Value count(const Value& subject, const CallArguments& /*arguments*/) { return Value::count(length(subject)); }
Value list(const Value& subject, const CallArguments& /*arguments*/) { return collect(Kind::kList, subject); }

Value first(const Value& subject, const CallArguments& /*arguments*/) {
  if (subject.is(Kind::kGenerator)) return subject.items().empty() ? Value() : subject.items().front();
  return get_item(subject.is(Kind::kString) ? subject : iterate(subject), Value::integer(0));
}

Value last(const Value& subject, const CallArguments& /*arguments*/) {
  return get_item(subject.is(Kind::kString) ? subject : iterate(subject), Value::integer(-1));
}

Value reverse(const Value& subject, const CallArguments& /*arguments*/) {
  if (subject.is(Kind::kString)) return get_slice(subject, Value::none(), Value::none(), Value::integer(-1));
  Value reversed = collect(subject.is(Kind::kGenerator) ? Kind::kList : Kind::kGenerator, subject);
  std::ranges::reverse(reversed.items());
  return reversed;
}

Value items(const Value& subject, const CallArguments& /*arguments*/) {
  return collect(Kind::kGenerator, subject.is(Kind::kUndefined) ? subject : entries(subject));
}

Value join_items(const Value& subject, const CallArguments& arguments) {
  const Value* separator = arguments.find(0, "d");
  return join(stringify(separator != nullptr ? *separator : Value()).text(),
              pluck(subject, arguments.value_or_none(1, "attribute")));
}

Value map(const Value& subject, const CallArguments& arguments) {
  if (arguments.positional.empty()) {
    return collect(Kind::kGenerator, pluck(iterate_if_true(subject), arguments.required(0, "attribute"),
                                           arguments.value_or_none(1, "default")));
  }
  const CallArguments rest = arguments.without_first(1);
  Value mapped = collect(Kind::kGenerator, iterate_if_true(subject));
  for (Value& item : mapped.items()) item = apply_filter(arguments.positional[0].bytes(), item, rest);
  return mapped;
}

template <bool kKeep, bool kByAttribute>
Value select(const Value& subject, const CallArguments& arguments) {
  constexpr size_t kTestPosition = kByAttribute ? 1 : 0;
  const Value candidates = iterate_if_true(subject);
  const Value tested = kByAttribute ? pluck(candidates, arguments.required(0, "attribute")) : candidates;
  const Value* test = arguments.find(kTestPosition, "test");
  const CallArguments rest = arguments.without_first(kTestPosition + 1);
  RenderBudget::spend(tested.items().size());
  Value chosen = Value::container(Kind::kGenerator);
  for (size_t i = 0; i < tested.items().size(); ++i) {
    const Value& item = tested.items()[i];
    const bool passes = test != nullptr ? apply_test(test->bytes(), item, rest) : truthy(item);
    if (passes == kKeep) chosen.items().push_back(candidates.items()[i]);
  }
  return chosen;
}

Value sort(const Value& subject, const CallArguments& arguments) {
  const Value attribute = arguments.value_or_none(2, "attribute");
  const Value attributes = attribute.is(Kind::kString) ? split(attribute, Value::borrowed(",", false), -1)
                                                       : Value::container(Kind::kList, {attribute});
  // The sort is stable, so sorting by the last attribute first leaves the first one deciding.
  Value result = iterate(subject);
  for (const Value* each = attributes.end(); each != attributes.begin();) {
    result =
        sorted(result, keys_of(result, *--each, arguments.flag(1, "case_sensitive")), arguments.flag(0, "reverse"));
  }
  return result;
}

Value sort_dict(const Value& subject, const CallArguments& arguments) {
  const Value* by = arguments.find(1, "by");
  const Value position = Value::integer(by != nullptr && by->bytes() == "value" ? 1 : 0);
  const Value pairs = entries(subject);
  return sorted(pairs, keys_of(pairs, position, arguments.flag(0, "case_sensitive")), arguments.flag(2, "reverse"));
}

Value unique(const Value& subject, const CallArguments& arguments) {
  const Value all = iterate(subject);
  const Value keys = keys_of(all, arguments.value_or_none(1, "attribute"), arguments.flag(0, "case_sensitive"));
  const Value seen = Value::container(Kind::kList);
  Value distinct = Value::container(Kind::kGenerator);
  for (size_t i = 0; i < keys.items().size(); ++i) {
    if (contains(seen, keys.items()[i])) continue;
    seen.items().push_back(keys.items()[i]);
    distinct.items().push_back(all.items()[i]);
  }
  return distinct;
}

template <Operator kBeats>
Value extreme(const Value& subject, const CallArguments& arguments) {
  const Value all = iterate(subject);
  if (all.items().empty()) return {};
  const Value keys = keys_of(all, arguments.value_or_none(1, "attribute"), arguments.flag(0, "case_sensitive"));
  size_t best = 0;
  for (size_t i = 1; i < keys.items().size(); ++i) {
    if (compare(kBeats, keys.items()[i], keys.items()[best])) best = i;
  }
  return all.items()[best];
}

Value sum(const Value& subject, const CallArguments& arguments) {
  const Value* start = arguments.find(1, "start");
  Value total = start != nullptr ? *start : Value::integer(0);
  for (const Value& item : pluck(subject, arguments.value_or_none(0, "attribute"))) {
    RenderBudget::spend(1);
    total = calculate(Operator::kAdd, total, item);
  }
  return total;
}

Value batch(const Value& subject, const CallArguments& arguments) {
  const int64_t size = arguments.required(0, "linecount").as_integer();
  const Value filler = arguments.value_or_none(1, "fill_with");
  Value batches = Value::container(Kind::kGenerator);
  Vector<Value>& rows = batches.items();
  for (const Value& item : iterate(subject)) {
    RenderBudget::spend(1);
    if (rows.empty() || std::ssize(rows.back().items()) == size) rows.push_back(Value::container(Kind::kList));
    rows.back().items().push_back(item);
  }
  while (!filler.is(Kind::kNone) && !rows.empty() && std::ssize(rows.back().items()) < size) {
    RenderBudget::spend(1);
    rows.back().items().push_back(filler);
  }
  return batches;
}

constexpr auto kFilters = std::to_array<NamedBuiltin>({
    {"length", count},
    {"count", count},
    {"list", list},
    {"first", first},
    {"last", last},
    {"reverse", reverse},
    {"items", items},
    {"join", join_items},
    {"map", map},
    {"select", select<true, false>},
    {"reject", select<false, false>},
    {"selectattr", select<true, true>},
    {"rejectattr", select<false, true>},
    {"sort", sort},
    {"dictsort", sort_dict},
    {"unique", unique},
    {"min", extreme<Operator::kLess>},
    {"max", extreme<Operator::kGreater>},
    {"sum", sum},
    {"batch", batch},
});

}  // namespace

Builtin find_sequence_filter(std::string_view name) { return find_builtin(kFilters, name); }

}  // namespace plimsoll::jinja
