#include "text/grammar/schema_compiler.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"

namespace plimsoll {
namespace {

using Word = GrammarBuilder::Word;

constexpr uint32_t kMostDepth = 40;
constexpr size_t kRuleEntryBytes = 128;

std::vector<const Json*> unwanted(const SchemaShape& shape, JsonTypes types, SchemaBudget& budget) {
  std::vector<const Json*> values;
  for (const JsonList list : shape.unwanted) {
    if (!budget.spend(list.size())) break;
    for (const Json& value : list) {
      if ((type_of(value) & types) != 0) values.push_back(&value);
    }
  }
  return values;
}

}  // namespace

SchemaCompiler::SchemaCompiler(const JsonRules& rules, const Json& schema, Use use, Notation notation)
    : json_(rules),
      builder_(rules.builder),
      use_(use),
      notation_(notation),
      budget_(builder_.steps()),
      reader_(schema, budget_),
      solver_(reader_, budget_, use == Use::kArguments) {}

Status SchemaCompiler::status() {
  if (builder_.full()) budget_.exceed("needs more states than a grammar holds");
  return use_ == Use::kAnswer ? budget_.enforced() : budget_.within_limits();
}

Status SchemaCompiler::enforced() {
  TRY(status());
  return budget_.enforced();
}

StateId SchemaCompiler::rule(JsonTypes types) { return rule(reader_.root(), types); }

// Only a rule that calls itself gets a placeholder, so all others are shared with their equals in any schema.
StateId SchemaCompiler::rule(const Terms& terms, JsonTypes types) {
  if (!budget_.spend(8) || builder_.full()) return kDeadState;
  const auto [entry, is_new] = rules_.try_emplace({terms, types});
  Rule& known = entry->second;
  if (!is_new && !known.is_built && known.start == kDeadState) known.start = builder_.placeholder();
  if (!is_new) return known.start;
  charge_.grow(kRuleEntryBytes + terms.size() * sizeof(Term));
  if (depth_ == kMostDepth) budget_.exceed("nests more than 40 deep");
  ++depth_;
  const auto make = [&] {
    const StateId all = build(terms, types);
    return budget_.exceeded() ? kDeadState : builder_.define(known.start, all);  // half a rule must not be shared
  };
  const StateId start = terms.empty() && types == kAnyType
                            ? builder_.shared(RuleKey(notation_ == Notation::kJson ? 'v' : 'V'), make)
                            : make();
  --depth_;
  known = {start, true};
  return start;
}

// The constants of all alternatives make one tree, so that the matcher follows few threads.
StateId SchemaCompiler::build(const Terms& terms, JsonTypes types) {
  StateId all = kDeadState;
  std::vector<Word> constants;
  HeapCharge charge(budget_);
  for (const SchemaShape& shape : solver_.alternatives(terms)) {
    if (shape.constants.empty()) {
      all = builder_.either(alternative(shape, shape.types & types), all);
      continue;
    }
    for (const Json* value : solver_.constants(shape)) {
      if ((type_of(*value) & types) == 0 || budget_.exceeded()) continue;
      std::optional<std::string> text = notation_ == Notation::kJson ? value->dump() : with_bare_keys(*value);
      if (!text) continue;
      charge.push(constants, {*std::move(text), kReturnState});
      charge.grow(constants.back().text.capacity());
    }
  }
  return builder_.either(builder_.one_of(std::move(constants)), all);
}

StateId SchemaCompiler::alternative(const SchemaShape& shape, JsonTypes types) {
  if (builder_.full() || budget_.exceeded()) return kDeadState;
  if (!unwanted(shape, types & (kArrayType | kObjectType), budget_).empty()) {
    budget_.cannot_enforce("exclusion of one array or object");
  }
  StateId all = words(shape, types);
  const auto allow = [&](StateId state) { all = builder_.either(state, all); };
  if ((types & kNumberTypes) != 0) allow(number(shape, types & kNumberTypes));
  if ((types & kStringType) != 0) allow(string_value(shape));
  if ((types & kArrayType) != 0) allow(array(shape));
  if ((types & kObjectType) != 0) allow(object(shape));
  return all;
}

StateId SchemaCompiler::words(const SchemaShape& shape, JsonTypes types) {
  const std::vector<const Json*> taken = unwanted(shape, kNullType | kBooleanType, budget_);
  std::vector<Word> words;
  for (const Json& value : {Json(), Json(true), Json(false)}) {
    if ((type_of(value) & types) == 0 || std::ranges::any_of(taken, [&](const Json* it) { return *it == value; }))
      continue;
    words.push_back({value.dump(), kReturnState});
  }
  return builder_.one_of(std::move(words));
}

StateId SchemaCompiler::number(const SchemaShape& shape, JsonTypes types) {
  std::vector<double> holes;
  for (const Json* value : unwanted(shape, kNumberTypes, budget_)) holes.push_back(value->get<double>());
  if (!shape.range.bounds() && !shape.step && holes.empty() && types != kFractionType) {
    return types == kIntegerType ? json_.integer : json_.number;
  }
  Numbers kind = types == kIntegerType ? Numbers::kIntegers : Numbers::kAll;
  if (types == kFractionType && shape.step) budget_.cannot_enforce("\"multipleOf\" for numbers that are no integers");
  if (types == kFractionType && !shape.step) kind = Numbers::kNoIntegers;
  std::ranges::sort(holes);
  StateId all = kDeadState;
  NumberRange rest = shape.range;
  const auto allow = [&](NumberRange range) {
    const size_t states = builder_.size();
    all = builder_.either(numbers_within(builder_, kind, range, shape.step), all);
    budget_.spend(20 + 20 * (builder_.size() - states));
  };
  for (const double hole : holes) {
    if (!budget_.spend(1000)) break;
    allow(rest & NumberRange{.most = std::nextafter(hole, -INFINITY)});
    rest = rest & NumberRange{.least = std::nextafter(hole, INFINITY)};
  }
  allow(rest);
  return all;
}

StateId SchemaCompiler::string(const SchemaShape& shape, Quoting quoting, std::vector<TextCondition> conditions) {
  const std::vector<TextCondition> given = conditions;
  conditions.insert(conditions.end(), shape.patterns.begin(), shape.patterns.end());
  for (const Json* value : unwanted(shape, kStringType, budget_)) {
    conditions.push_back({TextCondition::Kind::kEquals, text_of(*value), false});
  }
  const HeapCharge charge(budget_, (given.size() + conditions.capacity()) * sizeof(TextCondition));
  const size_t before_formats = conditions.size();
  for (const StringFormat* format : shape.formats) conditions.push_back({TextCondition::Kind::kMatch, format->narrow});
  const auto make = [&](std::span<const TextCondition> all) -> Result<StateId> {
    if (all.empty() && quoting == Quoting::kJson)
      return builder_.literal("\"", json_.string_rest(shape.length, kReturnState));
    return text_rule(builder_, all, shape.length, quoting, budget_);
  };
  Result<StateId> rule = make(conditions);
  // Where the two disagree, as for zod's times without a zone, the pattern says what the format means.
  const bool has_pattern = !shape.patterns.empty() && std::ranges::all_of(shape.patterns, &TextCondition::holds);
  if (rule.ok() && *rule == kDeadState && has_pattern && !shape.formats.empty() && shape.unwanted.empty()) {
    rule = make(std::span(conditions).first(before_formats));
  }
  if (rule.ok()) return *rule;
  const std::string_view source = (shape.patterns.empty() ? conditions[0] : shape.patterns[0]).source;
  budget_.cannot_enforce(fmt::format("pattern {:.200}, which {},", source, rule.error().message));
  if (quoting == Quoting::kJson) return *make({});
  rule = make(given);
  return rule.ok() ? *rule : kDeadState;
}

StateId SchemaCompiler::string_value(const SchemaShape& shape) {
  return notation_ == Notation::kJson ? string(shape, Quoting::kJson) : between_quote_tokens(shape, {});
}

StateId SchemaCompiler::between_quote_tokens(const SchemaShape& shape, std::vector<TextCondition> conditions) {
  if (conditions.empty() && !shape.limits_text()) {
    return builder_.shared(RuleKey('q'),
                           [&] { return builder_.literal(kQuoteToken, builder_.until(kQuoteToken, kReturnState)); });
  }
  conditions.push_back({TextCondition::Kind::kContains, kQuoteToken, false});
  const StateId text = string(shape, Quoting::kPlain, std::move(conditions));
  return builder_.literal(kQuoteToken, builder_.call(text, builder_.literal(kQuoteToken, kReturnState)));
}

// No fewer than the different values that fit.
double SchemaCompiler::count_values(const Terms& terms) {
  double count = 0;
  for (const SchemaShape& shape : solver_.alternatives(terms)) {
    if (!shape.constants.empty()) {
      count += static_cast<double>(solver_.constants(shape).size());
      continue;
    }
    if ((shape.types & ~(kNullType | kBooleanType | kIntegerType)) != 0) return INFINITY;
    count += ((shape.types & kNullType) != 0 ? 1 : 0) + ((shape.types & kBooleanType) != 0 ? 2 : 0);
    if ((shape.types & kIntegerType) != 0)
      count += std::max(0.0, std::floor(shape.range.most) - std::ceil(shape.range.least) + 1);
  }
  return count;
}

StateId SchemaCompiler::array(const SchemaShape& shape) {
  CountRange size = shape.items;
  std::vector<StateId> items(reader_.prefix_items(shape) + 1);
  for (uint32_t i = 0; i < items.size(); ++i) {
    items[i] = rule(reader_.item(shape, i));
    if (items[i] == kDeadState) size = size & CountRange{.most = i};
  }
  Terms rest = reader_.item(shape, items.size() - 1);
  if (shape.unique_items && items.size() == 1 && size.least > 1 && count_values(rest) < size.least) return kDeadState;
  StateId needed = kDeadState;
  if (!shape.contained.empty()) {
    rest.insert(rest.end(), shape.contained.begin(), shape.contained.end());
    needed = rule(rest);
    const bool has_room = needed != kDeadState && size.most.value_or(UINT32_MAX) >= items.size();
    if (!has_room && items.size() == 1 && shape.contained.size() == 1) return kDeadState;
    if (!has_room) budget_.cannot_enforce(R"("contains" beside a tuple or another "contains")");
    if (!has_room) needed = kDeadState;
  }
  if (size.empty()) return kDeadState;
  RuleKey key('a');
  key.add(size).add(needed);
  for (const StateId item : items) key.add(item);
  const StateId list = builder_.shared(key, [&] { return item_loops(size, items, needed); });
  return shape.unique_items && list != kDeadState ? builder_.add(State::Op::kCallSet, list, kReturnState) : list;
}

// An item is counted before its comma, so that a comma always has an item to follow it. Until the `needed` item has
// come, the array cannot end and keeps room for it.
StateId SchemaCompiler::item_loops(CountRange size, const std::vector<StateId>& items, StateId needed) {
  const StateId end = builder_.enough(size, builder_.gap(builder_.literal("]", kReturnState)));
  const auto item = [&](CountRange room, StateId separator, StateId rule, StateId next) {
    return builder_.count(room, builder_.call(separator, builder_.call(rule, next)));
  };
  const StateId free = builder_.placeholder();
  builder_.define(free, builder_.either(end, item(size, json_.comma, items.back(), free)));
  CountRange room = size;
  if (needed != kDeadState && room.most) --*room.most;
  const auto at = [&](size_t index, StateId separator, StateId next) {
    StateId other = end;
    if (needed != kDeadState) other = index + 1 == items.size() ? item(size, separator, needed, free) : kDeadState;
    return builder_.either(other, item(room, separator, items[index], next));
  };
  StateId rest = free;
  if (needed != kDeadState) {
    rest = builder_.placeholder();
    builder_.define(rest, at(items.size() - 1, json_.comma, rest));
  }
  for (size_t i = items.size() - 1; i-- > 1;) rest = at(i, json_.comma, rest);
  return builder_.literal("[", at(0, builder_.gap(kReturnState), rest));
}

}  // namespace plimsoll
