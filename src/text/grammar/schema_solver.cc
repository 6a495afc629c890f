#include "text/grammar/schema_solver.h"

#include <algorithm>
#include <cmath>

#include "base/utf8.h"

namespace plimsoll {
namespace {

using Choice = SchemaShape::Choice;
using Property = SchemaReader::Property;

constexpr size_t kMostAlternatives = 2048;
constexpr size_t kMostEscapes = 32;  // for one branch
constexpr uint32_t kMostEscapeDepth = 12;
constexpr uint32_t kMostLookahead = 3;  // levels of properties and items

void offer_counts(CountRange counts, FunctionRef<void(CountRange)> offer) {
  if (counts.least > 0) offer({.most = counts.least - 1});
  if (counts.most && *counts.most < UINT32_MAX) offer({.least = *counts.most + 1});
}

}  // namespace

std::vector<SchemaShape> SchemaSolver::alternatives(const Terms& terms, JsonTypes types) {
  SchemaShape whole = reader_.shape(terms);
  whole.types &= types;
  Shapes all;
  Shapes lost;
  for (SchemaShape& chosen : choose(std::move(whole))) {
    left_out_ = false;
    Shapes ways = exclude(chosen);
    if (ways.empty() && left_out_) lost.push_back(std::move(chosen));
    std::ranges::move(ways, std::back_inserter(all));
    if (all.size() > kMostAlternatives) budget_.exceed("has more than 2,048 alternatives");
  }
  if (!lost.empty() && (keeps_branches_ || all.empty())) {
    budget_.cannot_enforce(R"("not", "if" or "oneOf" with alternatives that overlap ("anyOf" allows that))");
    std::ranges::move(lost, std::back_inserter(all));
  }
  if (budget_.exceeded()) all.clear();
  return all;
}

SchemaSolver::Shapes SchemaSolver::solve(SchemaShape shape) {
  Shapes all;
  for (SchemaShape& chosen : choose(std::move(shape))) {
    for (SchemaShape& way : exclude(std::move(chosen))) keep(std::move(way), all);
  }
  return all;
}

SchemaSolver::Shapes SchemaSolver::choose(SchemaShape shape) {
  Shapes done;
  Shapes waiting;
  waiting.push_back(std::move(shape));
  while (!waiting.empty() && budget_.spend(1)) {
    SchemaShape next = std::move(waiting.back());
    waiting.pop_back();
    if (next.choices.empty()) {
      if (next.types == kAnyType && next.hinted != 0 && next.constants.empty()) next.types = next.hinted;
      if (next.types != 0) done.push_back(std::move(next));
    } else {
      const Choice choice = next.choices.back();
      next.choices.pop_back();
      branch(next, choice, waiting);
    }
    if (done.size() + waiting.size() > kMostAlternatives) budget_.exceed("has more than 2,048 alternatives");
  }
  return done;
}

void SchemaSolver::branch(const SchemaShape& shape, const Choice& choice, Shapes& out) {
  const Json& source = *choice.source;
  const auto add_branch = [&](const auto& change) {
    if (budget_.exceeded()) return;
    SchemaShape one = shape;
    change(one);
    if (possible_types(one) != 0) out.push_back(std::move(one));
  };
  if (choice.kind == Choice::Kind::kIf) {
    for (const bool holds : {false, true}) {
      add_branch([&](SchemaShape& one) {
        const Json& test = source["if"];
        holds ? reader_.add(one, test) : one.charge.push(one.exclusions, {{&test, 1}});
        if (const Json* outcome = reader_.find(source, holds ? "then" : "else")) reader_.add(one, *outcome);
      });
    }
  } else if (choice.kind == Choice::Kind::kDependency) {
    add_branch([&](SchemaShape& one) { one.charge.push(one.demands, {choice.name, false}); });
    add_branch([&](SchemaShape& one) {
      one.types &= kObjectType;
      one.charge.push(one.demands, {choice.name});
      source.is_array() ? reader_.add_required(one, source) : reader_.add(one, source);
    });
  } else {
    for (const Json& option : source) {
      add_branch([&](SchemaShape& one) {
        reader_.add(one, option);
        if (choice.kind == Choice::Kind::kOneOf) one.charge.push(one.exclusions, {list_of(source), &option});
      });
    }
  }
}

SchemaSolver::Shapes SchemaSolver::exclude(SchemaShape shape) {
  const std::vector<SchemaShape::Exclusion> exclusions = std::exchange(shape.exclusions, {});
  Shapes ways;
  ways.push_back(std::move(shape));
  for (const SchemaShape::Exclusion& exclusion : exclusions) {
    for (const Json& other : exclusion.schemas) {
      if (ways.empty() || !budget_.spend(1)) return {};
      if (&other == exclusion.except) continue;
      for (SchemaShape& way : std::exchange(ways, {})) escape(std::move(way), other, ways);
    }
  }
  return ways;
}

void SchemaSolver::keep(SchemaShape shape, Shapes& out) {
  left_out_ = left_out_ || out.size() >= kMostEscapes;
  if (out.size() < kMostEscapes) out.push_back(std::move(shape));
}

void SchemaSolver::offer(const SchemaShape& shape, JsonTypes types, Shapes& out,
                         FunctionRef<void(SchemaShape&)> change) {
  if ((shape.types & types) == 0 || budget_.exceeded()) return;
  SchemaShape way = shape;
  way.types &= types;
  change(way);
  if (possible_types(way) != 0) keep(std::move(way), out);
}

void SchemaSolver::escape(SchemaShape shape, const Json& other, Shapes& out) {
  if (std::ranges::find(shape.schemas, &other) != shape.schemas.end()) return;
  SchemaShape both = shape;
  const Json* named = reader_.target(other);
  reader_.add(both, named != nullptr && reader_.hides_keywords(other) ? *named : other);
  const JsonTypes common = possible_types(both);
  if (common == 0) return keep(std::move(shape), out);
  offer(shape, kAnyType & ~common, out, [](SchemaShape&) {});
  shape.types &= common;
  if (!other.is_object()) return;
  if (escape_depth_ == kMostEscapeDepth) {
    left_out_ = true;
    return;
  }
  ++escape_depth_;
  if (!reader_.hides_keywords(other)) {
    if (escapes_unaided(shape, other, out)) shape.types &= ~kObjectType;
    escape_by_bounds(shape, other, out);
    if ((shape.types & kArrayType) != 0) escape_by_items(shape, other, out);
    if ((shape.types & kObjectType) != 0) escape_by_properties(shape, other, out);
    if (shape.types != 0) escape_by_parts(shape, other, out);
  }
  if (named != nullptr && shape.types != 0) escape(std::move(shape), *named, out);
  --escape_depth_;
}

// An object that is never written with a property that `other` requires needs no other way out.
bool SchemaSolver::escapes_unaided(const SchemaShape& shape, const Json& other, Shapes& out) {
  const Json* required = reader_.find(other, "required");
  if (required == nullptr || !required->is_array() || reader_.invites_other_properties(shape)) return false;
  const std::vector<Property> listed = reader_.properties(shape);
  for (const Json& name : *required) {
    if (!name.is_string() || !budget_.spend(listed.size() / 4)) return false;
    if (std::ranges::find(listed, text_of(name), &Property::name) != listed.end()) continue;
    offer(shape, kObjectType, out, [&](SchemaShape& way) { way.charge.push(way.demands, {text_of(name), false}); });
    return true;
  }
  return false;
}

void SchemaSolver::escape_by_parts(const SchemaShape& shape, const Json& other, Shapes& out) {
  const auto solve_with = [&](const auto& change) {
    SchemaShape changed = shape;
    change(changed);
    for (SchemaShape& way : solve(std::move(changed))) offer(way, kAnyType, out, [](SchemaShape&) {});
  };
  for (auto entry = other.begin(); entry != other.end() && budget_.spend(1); ++entry) {
    const std::string& keyword = entry.key();
    if (keyword == "allOf" && entry->is_array()) {
      for (const Json& part : *entry) escape(shape, part, out);
    } else if ((keyword == "anyOf" || keyword == "oneOf") && entry->is_array()) {
      solve_with([&](SchemaShape& way) { way.charge.push(way.exclusions, {list_of(*entry)}); });
    } else if (keyword == "not") {
      solve_with([&](SchemaShape& way) { reader_.add(way, *entry); });
    }
    for (const std::string_view unused :
         {"oneOf", "if", "depend", "multipleOf", "uniqueItems", "contains", "propertyNames"}) {
      left_out_ = left_out_ || keyword.starts_with(unused);
    }
  }
}

void SchemaSolver::escape_by_bounds(const SchemaShape& shape, const Json& other, Shapes& out) {
  SchemaShape own(budget_);
  reader_.add_plain(own, other);
  for (const JsonList values : own.constants) {
    offer(shape, kAnyType, out, [&](SchemaShape& way) { way.charge.push(way.unwanted, values); });
  }
  for (const NumberRange beyond : {NumberRange{.most = std::nextafter(own.range.least, -INFINITY)},
                                   NumberRange{.least = std::nextafter(own.range.most, INFINITY)}}) {
    if (std::isinf(beyond.least) && std::isinf(beyond.most)) continue;
    offer(shape, kNumberTypes, out, [&](SchemaShape& way) { way.range = way.range & beyond; });
  }
  for (const StringFormat* format : own.formats) own.patterns.push_back({TextCondition::Kind::kMatch, format->wide});
  for (TextCondition pattern : own.patterns) {
    pattern.holds = false;
    offer(shape, kStringType, out, [&](SchemaShape& way) { way.charge.push(way.patterns, pattern); });
  }
  const auto by_count = [&](JsonTypes type, CountRange SchemaShape::* counts) {
    offer_counts(own.*counts, [&](CountRange beyond) {
      offer(shape, type, out, [&](SchemaShape& way) { way.*counts = way.*counts & beyond; });
    });
  };
  by_count(kStringType, &SchemaShape::length);
  by_count(kArrayType, &SchemaShape::items);
  by_count(kObjectType, &SchemaShape::members);
}

bool SchemaSolver::is_possible(const Terms& terms) {
  if (value_depth_ >= kMostLookahead) return true;
  ++value_depth_;
  const bool possible =
      std::ranges::any_of(solve(reader_.shape(terms)), [&](const SchemaShape& it) { return possible_types(it) != 0; });
  --value_depth_;
  return possible;
}

void SchemaSolver::escape_by_items(const SchemaShape& shape, const Json& other, Shapes& out) {
  const Json* items = reader_.find(other, "items");
  const bool is_tuple = reader_.prefix_items(other) > 0;
  left_out_ = left_out_ || is_tuple;
  if (items == nullptr || items->is_array() || is_tuple) return;
  Terms terms = reader_.item(shape, reader_.prefix_items(shape));
  terms.push_back({items, false});
  if (is_possible(terms))
    offer(shape, kArrayType, out, [&](SchemaShape& way) { way.charge.push(way.contained, terms.back()); });
}

void SchemaSolver::escape_by_properties(const SchemaShape& shape, const Json& other, Shapes& out) {
  if (const Json* required = reader_.find(other, "required"); required != nullptr && required->is_array()) {
    for (const Json& name : *required) {
      if (!name.is_string()) continue;
      offer(shape, kObjectType, out, [&](SchemaShape& way) { way.charge.push(way.demands, {text_of(name), false}); });
    }
  }
  std::vector<Property> listed = reader_.properties(shape);
  if (const Json* theirs = reader_.find(other, "properties"); theirs != nullptr && theirs->is_object()) {
    const bool is_open = reader_.invites_other_properties(shape);
    for (auto entry = theirs->begin(); entry != theirs->end() && budget_.spend(1 + listed.size() / 4); ++entry) {
      if (std::ranges::find(listed, entry.key(), &Property::name) != listed.end()) continue;
      if (is_open) listed.push_back({entry.key()});
      left_out_ = left_out_ || !is_open;
    }
  }
  const HeapCharge charge(budget_, listed.capacity() * sizeof(Property));
  left_out_ = left_out_ || reader_.find(other, "additionalProperties") != nullptr ||
              reader_.find(other, "patternProperties") != nullptr;
  for (const Property& property : listed) {
    Terms theirs;
    if (!property.absent) reader_.add_property(theirs, other, property.name);
    for (const Term term : theirs) {
      Terms terms = reader_.property(shape, property.name);
      terms.push_back({term.schema, false});
      if (!is_possible(terms)) continue;
      offer(shape, kObjectType, out,
            [&](SchemaShape& way) { way.charge.push(way.demands, {property.name, true, term.schema}); });
    }
  }
}

JsonTypes SchemaSolver::possible_types(const SchemaShape& shape, uint32_t levels) {
  JsonTypes types = shape.types;
  if (!shape.constants.empty() && types != 0) {
    types = 0;
    for (const Json* value : reader_.constants(shape)) types |= type_of(*value);
  }
  if (shape.range.least > shape.range.most) types &= ~kNumberTypes;
  if (shape.length.empty()) types &= ~kStringType;
  if (shape.items.empty()) types &= ~kArrayType;
  if (shape.members.empty()) types &= ~kObjectType;
  if ((types & kObjectType) == 0 || levels == 0) return types;
  const auto is_impossible = [&](const Property& it) {
    return it.required &&
           (it.absent || possible_types(reader_.shape(reader_.property(shape, it.name)), levels - 1) == 0);
  };
  const std::vector<Property> listed = reader_.properties(shape);
  const HeapCharge charge(budget_, listed.capacity() * sizeof(Property));
  return std::ranges::any_of(listed, is_impossible) ? types & ~kObjectType : types;
}

std::vector<const Json*> SchemaSolver::constants(const SchemaShape& shape) {
  std::vector<const Json*> values = reader_.constants(shape);
  std::erase_if(values, [&](const Json* value) { return !fits(*value, shape); });
  return values;
}

bool SchemaSolver::fits(const Json& value, const Terms& terms) {
  if (terms.empty()) return true;
  SchemaShape whole = reader_.shape(terms);
  whole.types &= type_of(value);
  whole.constants.insert(whole.constants.begin(), {&value, 1});
  return std::ranges::any_of(solve(std::move(whole)),
                             [&](const SchemaShape& shape) { return !constants(shape).empty(); });
}

bool SchemaSolver::fits(const Json& value, const SchemaShape& shape) {
  if (value.is_number())
    return shape.range.holds(value.get<double>()) && (!shape.step || shape.step->divides(value.get<double>()));
  if (value.is_string()) return fits_string(text_of(value), shape);
  if (value.is_array()) return fits_array(value, shape);
  return !value.is_object() || fits_object(value, shape);
}

bool SchemaSolver::fits_string(std::string_view text, const SchemaShape& shape) {
  const auto has_format = [&](const StringFormat* it) {
    return reader_.meets(text, {TextCondition::Kind::kMatch, it->wide});
  };
  return budget_.spend(text.size() / 8) && shape.length.holds(count_characters(text)) &&
         std::ranges::all_of(shape.patterns, [&](const TextCondition& it) { return reader_.meets(text, it); }) &&
         std::ranges::all_of(shape.formats, has_format);
}

bool SchemaSolver::fits_array(const Json& array, const SchemaShape& shape) {
  const JsonList items = list_of(array);
  for (size_t i = 0; i < items.size(); ++i) {
    const auto is_same = [&](const Json& earlier) { return reader_.same_value(earlier, items[i]); };
    if (!budget_.spend(1) || !fits(items[i], reader_.item(shape, i))) return false;
    if (shape.unique_items && std::ranges::any_of(items.first(i), is_same)) return false;
  }
  const auto is_contained = [&](Term term) {
    return std::ranges::any_of(items, [&](const Json& item) { return fits(item, Terms{term}); });
  };
  return shape.items.holds(items.size()) && std::ranges::all_of(shape.contained, is_contained);
}

bool SchemaSolver::fits_object(const Json& object, const SchemaShape& shape) {
  for (const Property& property : reader_.properties(shape)) {
    if (reader_.find(object, property.name) == nullptr ? property.required : property.absent) return false;
  }
  const Terms names = reader_.property_names(shape);
  return shape.members.holds(object.size()) && std::ranges::all_of(object.items(), [&](const auto& entry) {
           return fits(Json(entry.key()), names) && fits(entry.value(), reader_.property(shape, entry.key()));
         });
}

}  // namespace plimsoll
