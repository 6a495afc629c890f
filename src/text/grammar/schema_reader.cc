#include "text/grammar/schema_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/errors.h"

namespace plimsoll {
namespace {

using Choice = SchemaShape::Choice;

constexpr size_t kMostCombined = 256;
constexpr uint32_t kMostCombinedDepth = 32;
constexpr size_t kMapEntryBytes = 96;

constexpr auto kTypeNames = std::to_array<std::pair<std::string_view, JsonTypes>>({{"null", kNullType},
                                                                                   {"boolean", kBooleanType},
                                                                                   {"integer", kIntegerType},
                                                                                   {"number", kNumberTypes},
                                                                                   {"string", kStringType},
                                                                                   {"array", kArrayType},
                                                                                   {"object", kObjectType}});

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

CountRange* counted_by(SchemaShape& shape, std::string_view keyword) {
  if (!keyword.starts_with("min") && !keyword.starts_with("max")) return nullptr;
  if (keyword.substr(3) == "Length") return &shape.length;
  if (keyword.substr(3) == "Items") return &shape.items;
  return keyword.substr(3) == "Properties" ? &shape.members : nullptr;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (; !text.empty(); text.remove_prefix(1)) {
    uint8_t byte = text[0];
    const bool is_escape = byte == '%' && text.size() > 2;
    if (is_escape) text.remove_prefix(std::from_chars(&text[1], &text[2] + 1, byte, 16).ptr - &text[1]);
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

}  // namespace

JsonTypes type_of(const Json& value) {
  if (value.is_number()) return std::trunc(value.get<double>()) == value.get<double>() ? kIntegerType : kFractionType;
  if (value.is_structured()) return value.is_array() ? kArrayType : kObjectType;
  if (value.is_string()) return kStringType;
  return value.is_boolean() ? kBooleanType : kNullType;
}

SchemaReader::SchemaReader(const Json& root, SchemaBudget& budget) : root_(root), budget_(budget), charge_(budget) {
  const Json* draft = find(root, "$schema");
  is_old_draft_ = draft != nullptr && draft->is_string() && text_of(*draft).find("/draft-0") != std::string_view::npos;
  follow_embedded(root, nullptr, 0);
}

bool SchemaReader::expect(bool is_well_formed, std::string_view keyword) {
  if (!is_well_formed) budget_.cannot_enforce(fmt::format("malformed \"{}\"", keyword));
  return is_well_formed;
}

const Json* SchemaReader::find(const Json& schema, std::string_view keyword) {
  if (!schema.is_object() || !budget_.spend(1 + schema.size() / 8)) return nullptr;
  const auto found = schema.find(keyword);
  return found == schema.end() ? nullptr : &*found;
}

const Json* SchemaReader::find_object(const Json& schema, std::string_view keyword) {
  const Json* value = find(schema, keyword);
  return value != nullptr && expect(value->is_object(), keyword) ? value : nullptr;
}

const Json* SchemaReader::follow(const Json& resource, std::string_view reference) {
  const size_t hash = std::min(reference.find('#'), reference.size());
  const auto is_own_address = [&](std::string_view keyword) {
    const Json* id = find(resource, keyword);
    return id != nullptr && id->is_string() &&
           text_of(*id).substr(0, text_of(*id).find('#')) == reference.substr(0, hash);
  };
  if (hash > 0 && !is_own_address("$id") && !is_own_address("id")) return nullptr;
  if (!budget_.spend(reference.size() + 100)) return nullptr;
  try {
    return &resource.at(Json::json_pointer(percent_decoded(reference.substr(std::min(hash + 1, reference.size())))));
  } catch (const Json::exception&) {
    return nullptr;
  }
}

// A schema with an address of its own, as bundlers embed one, is the root for the references inside it. Generators also
// write addresses that mean nothing, so a reference that finds nothing there is left to the whole document.
void SchemaReader::follow_embedded(const Json& value, const Json* resource, uint32_t depth) {
  constexpr uint32_t kMostDepth = 256;
  if (!value.is_structured() || depth > kMostDepth) return;
  const Json* id = depth > 0 ? find(value, "$id") : nullptr;
  if (id != nullptr && id->is_string() && !text_of(*id).starts_with('#')) resource = &value;
  const Json* reference = resource != nullptr ? find(value, "$ref") : nullptr;
  // Before 2019, whatever stands beside a reference is ignored.
  if (reference != nullptr && reference->is_string() && !(is_old_draft_ && resource == &value)) {
    const Json* named = follow(*resource, text_of(*reference));
    if (named != nullptr && charge_.grow(kMapEntryBytes)) targets_[reference] = named;
  }
  for (const Json& member : value) follow_embedded(member, resource, depth + 1);
}

const Json* SchemaReader::target(const Json& schema) {
  const Json* reference = find(schema, "$ref");
  if (reference == nullptr || !expect(reference->is_string(), "$ref")) return nullptr;
  const auto [entry, is_new] = targets_.try_emplace(reference);
  if (is_new && charge_.grow(kMapEntryBytes)) entry->second = follow(root_, text_of(*reference));
  if (is_new && entry->second == nullptr)
    budget_.cannot_enforce("$ref " + reference->dump() + ", which is no part of it,");
  return entry->second;
}

bool SchemaReader::is_only_reference(const Json& schema) {
  if (find(schema, "$ref") == nullptr) return false;
  return std::ranges::all_of(schema.items(), [](const auto& entry) {
    return is_among(entry.key(), {"$ref", "description", "title", "default"});
  });
}

// Equal lists make one rule, so a reference is replaced by what it names.
void SchemaReader::add_term(Terms& terms, Term term) {
  for (uint32_t i = 0; i < kMostCombinedDepth && is_only_reference(*term.schema); ++i) {
    if (const Json* named = target(*term.schema)) term.schema = named;
  }
  const bool is_free = *term.schema == true || (term.schema->is_object() && term.schema->empty());
  if ((is_free && term.holds) || !budget_.spend(terms.size())) return;
  if (std::ranges::find(terms, term) == terms.end()) terms.push_back(term);
}

Terms SchemaReader::root() {
  Terms terms;
  add_term(terms, {&root_});
  return terms;
}

SchemaShape SchemaReader::shape(const Terms& terms) {
  SchemaShape shape(budget_);
  for (const Term term : terms) {
    term.holds ? add(shape, *term.schema) : shape.charge.push(shape.exclusions, {{term.schema, 1}});
  }
  return shape;
}

void SchemaReader::add(SchemaShape& shape, const Json& schema) {
  if (schema == false) shape.types = 0;
  if (schema.is_boolean() || !budget_.spend(1 + 2 * schema.size() + shape.schemas.size() / 8)) return;
  if (!schema.is_object()) return budget_.cannot_enforce(std::string(schema.type_name()) + " in place of a schema");
  if (std::ranges::find(shape.schemas, &schema) != shape.schemas.end()) return;
  if (shape.schemas.size() == kMostCombined || depth_ == kMostCombinedDepth) {
    return budget_.exceed("combines more than 256 schemas for one value, or more than 32 deep");
  }
  ++depth_;
  const bool has_keywords = !is_only_reference(schema);
  if (has_keywords) shape.charge.push(shape.schemas, &schema);
  if (const Json* named = target(schema)) add(shape, *named);
  for (auto entry = schema.begin(); has_keywords && entry != schema.end(); ++entry) {
    add_keyword(shape, schema, entry.key(), *entry);
  }
  --depth_;
}

void SchemaReader::add_keyword(SchemaShape& shape, const Json& schema, const std::string& keyword, const Json& value) {
  if (keyword == "type") {
    add_types(shape, value);
  } else if (is_among(keyword,
                      {"properties", "required", "additionalProperties", "patternProperties", "propertyNames"})) {
    shape.hinted |= kObjectType;
  } else if (keyword == "items" || keyword == "prefixItems") {
    shape.hinted |= kArrayType;
  } else if (keyword == "allOf" && expect(value.is_array(), keyword)) {
    for (const Json& part : value) add(shape, part);
  } else if ((keyword == "anyOf" || keyword == "oneOf") && expect(value.is_array(), keyword)) {
    shape.charge.push(shape.choices, {keyword == "anyOf" ? Choice::Kind::kAnyOf : Choice::Kind::kOneOf, &value});
  } else if (keyword == "not") {
    shape.charge.push(shape.exclusions, {{&value, 1}});
  } else if (keyword == "if") {
    shape.charge.push(shape.choices, {Choice::Kind::kIf, &schema});
  } else if (is_among(keyword, {"dependencies", "dependentRequired", "dependentSchemas"}) &&
             expect(value.is_object(), keyword)) {
    for (auto it = value.begin(); it != value.end(); ++it) {
      shape.charge.push(shape.choices, {Choice::Kind::kDependency, &*it, it.key()});
    }
  } else if (keyword == "uniqueItems" && expect(value.is_boolean(), keyword)) {
    shape.unique_items = shape.unique_items || value == true;
  } else if (keyword == "contains") {
    const Json* least = find(schema, "minContains");
    if (least == nullptr || *least != 0) shape.charge.push(shape.contained, {&value});
  } else if (is_among(keyword, {"$dynamicRef", "$recursiveRef", "maxContains"}) ||
             (keyword == "minContains" && value != 0 && value != 1) ||
             (is_among(keyword, {"unevaluatedItems", "unevaluatedProperties"}) && value != true)) {
    budget_.cannot_enforce("\"" + keyword + "\"");
  } else {
    add_plain_keyword(shape, schema, keyword, value);
  }
}

void SchemaReader::add_plain(SchemaShape& shape, const Json& schema) {
  for (auto entry = schema.begin(); entry != schema.end(); ++entry)
    add_plain_keyword(shape, schema, entry.key(), *entry);
}

void SchemaReader::add_plain_keyword(SchemaShape& shape, const Json& schema, const std::string& keyword,
                                     const Json& value) {
  if (keyword == "const") {
    shape.charge.push(shape.constants, {&value, 1});
  } else if (keyword == "enum" && expect(value.is_array(), keyword)) {
    shape.charge.push(shape.constants, list_of(value));
  } else if (keyword == "pattern" && expect(value.is_string(), keyword)) {
    shape.charge.push(shape.patterns, {TextCondition::Kind::kSearch, text_of(value)});
  } else if (keyword == "format" && value.is_string()) {
    if (const StringFormat* format = find_format(text_of(value))) shape.charge.push(shape.formats, format);
  } else if (keyword == "multipleOf" && expect(value.is_number(), keyword)) {
    add_step(shape, value);
  } else if (is_among(keyword, {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"})) {
    add_bound(shape, schema, keyword, value);
  } else if (CountRange* counts = counted_by(shape, keyword); counts != nullptr && expect(value.is_number(), keyword)) {
    const auto count = static_cast<uint32_t>(std::clamp<double>(value.get<double>(), 0, UINT32_MAX));
    *counts = *counts & (keyword.starts_with("min") ? CountRange{.least = count} : CountRange{.most = count});
  }
}

// In draft 4, exclusiveMinimum is a switch on the minimum.
void SchemaReader::add_bound(SchemaShape& shape, const Json& schema, const std::string& keyword, const Json& value) {
  const bool is_exclusive = keyword.starts_with("exclusive");
  if ((is_exclusive && value.is_boolean()) || !expect(value.is_number(), keyword)) return;
  const bool is_lower = keyword.ends_with("inimum");
  const Json* flag = find(schema, is_lower ? "exclusiveMinimum" : "exclusiveMaximum");
  double bound = value.get<double>();
  if (is_exclusive || (flag != nullptr && *flag == true))
    bound = std::nextafter(bound, is_lower ? INFINITY : -INFINITY);
  shape.range = shape.range & (is_lower ? NumberRange{.least = bound} : NumberRange{.most = bound});
}

void SchemaReader::add_step(SchemaShape& shape, const Json& value) {
  std::optional<NumberStep> step = NumberStep::of(value.get<double>());
  if (step && shape.step) step = step->common_multiple(*shape.step);
  if (!step) return budget_.cannot_enforce("\"multipleOf\" of " + value.dump());
  shape.step = step;
}

void SchemaReader::add_types(SchemaShape& shape, const Json& names) {
  JsonTypes named = 0;
  for (const Json& name : names) {  // a lone name is its own list
    for (const auto& [known, types] : kTypeNames) {
      if (budget_.spend(1) && name.is_string() && text_of(name) == known) named |= types;
    }
  }
  if (named == 0) return budget_.cannot_enforce("type " + names.dump());
  shape.types &= named;
}

void SchemaReader::add_required(SchemaShape& shape, const Json& names) {
  for (const Json& name : names) {
    if (expect(name.is_string(), "dependencies")) shape.charge.push(shape.demands, {text_of(name)});
  }
}

bool SchemaReader::same_value(const Json& a, const Json& b) {
  if (!budget_.spend(a.is_string() ? 1 + text_of(a).size() / 256 : 1)) return false;
  if (!a.is_structured() || a.type() != b.type()) return a == b;
  if (a.size() != b.size()) return false;
  if (a.is_array()) return std::ranges::equal(a, b, [&](const Json& x, const Json& y) { return same_value(x, y); });
  return std::ranges::all_of(a.items(), [&](const auto& entry) {
    const Json* other = find(b, entry.key());
    return other != nullptr && same_value(entry.value(), *other);
  });
}

std::vector<const Json*> SchemaReader::constants(const SchemaShape& shape) {
  std::vector<const Json*> values;
  for (const Json& value : shape.constants[0]) {
    const auto has_it = [&](JsonList list) {
      return std::ranges::any_of(list, [&](const Json& other) { return same_value(value, other); });
    };
    if (!budget_.spend(1)) break;
    if ((type_of(value) & shape.types) == 0 || std::ranges::any_of(shape.unwanted, has_it)) continue;
    if (std::ranges::all_of(std::span(shape.constants).subspan(1), has_it)) values.push_back(&value);
  }
  return values;
}

bool SchemaReader::meets(std::string_view text, const TextCondition& condition) {
  if (!budget_.spend(4 + 2 * text.size() + condition.source.size() / 16)) return false;
  const auto [entry, is_new] = automata_.try_emplace(condition);
  if (is_new) {
    Result<Automaton> made = Automaton::make({&condition, 1}, budget_);
    if (made.ok()) entry->second = std::move(*made);
    charge_.grow(2 * kMapEntryBytes + (entry->second ? entry->second->heap_bytes() : 0));
    if (!made.ok())
      budget_.cannot_enforce(fmt::format("pattern {}, which {},", condition.source, made.error().message));
  }
  return !entry->second || entry->second->accepts(text);
}

// Up to draft 2019-09, a list of "items" is the prefix and "additionalItems" the rest.
const Json* SchemaReader::find_prefix(const Json& schema) {
  if (const Json* items = find(schema, "items"); items != nullptr && items->is_array()) return items;
  const Json* prefix = find(schema, "prefixItems");
  return prefix != nullptr && expect(prefix->is_array(), "prefixItems") ? prefix : nullptr;
}

size_t SchemaReader::prefix_items(const Json& schema) {
  const Json* prefix = find_prefix(schema);
  return prefix == nullptr ? 0 : prefix->size();
}

size_t SchemaReader::prefix_items(const SchemaShape& shape) {
  size_t count = 0;
  for (const Json* schema : shape.schemas) count = std::max(count, prefix_items(*schema));
  return count;
}

Terms SchemaReader::item(const SchemaShape& shape, size_t index) {
  Terms terms;
  for (const Json* schema : shape.schemas) {
    const Json* prefix = find_prefix(*schema);
    const Json* own = find(*schema, "items");
    if (own != nullptr && own->is_array()) own = find(*schema, "additionalItems");
    if (prefix != nullptr && index < prefix->size()) own = &(*prefix)[index];
    if (own != nullptr) add_term(terms, {own});
  }
  return terms;
}

std::vector<SchemaReader::Property> SchemaReader::properties(const SchemaShape& shape) {
  std::vector<Property> all;
  std::map<std::string_view, size_t> places;
  HeapCharge charge(budget_);
  const auto note = [&](std::string_view name) -> Property& {
    budget_.spend(4 + name.size() / 64);
    charge.grow(kMapEntryBytes);
    const auto [place, is_new] = places.try_emplace(name, all.size());
    return is_new ? all.emplace_back(name) : all[place->second];
  };
  for (const Json* schema : shape.schemas) {
    const Json* listed = find_object(*schema, "properties");
    if (listed == nullptr) continue;
    for (auto entry = listed->begin(); entry != listed->end(); ++entry) note(entry.key());
  }
  for (const Json* schema : shape.schemas) {
    const Json* required = find(*schema, "required");
    if (required == nullptr || !expect(required->is_array(), "required")) continue;
    for (const Json& name : *required) {
      if (expect(name.is_string(), "required")) note(text_of(name)).required = true;
    }
  }
  for (const SchemaShape::Demand& demand : shape.demands) {
    Property& property = note(demand.name);
    (demand.present ? property.required : property.absent) = true;
  }
  return all;
}

bool SchemaReader::name_matches(std::string_view name, std::string_view pattern) {
  const TextCondition match{TextCondition::Kind::kSearch, pattern};
  if (meets(name, match)) return automata_.at(match).has_value();  // a pattern that is passed over claims no name
  const bool is_plain = std::ranges::all_of(name, [](char byte) { return byte >= ' ' && byte <= '~'; });
  if (!is_plain && !meets(name, {TextCondition::Kind::kSearch, pattern, false})) {
    budget_.cannot_enforce(fmt::format("pattern {}, which matches \"{}\" only in some dialects,", pattern, name));
  }
  return false;
}

void SchemaReader::add_unlisted(Terms& terms, const Json& schema, bool is_listed,
                                FunctionRef<bool(std::string_view)> matches) {
  if (const Json* patterns = find_object(schema, "patternProperties")) {
    for (auto entry = patterns->begin(); entry != patterns->end() && budget_.spend(1); ++entry) {
      if (!matches(entry.key())) continue;
      add_term(terms, {&*entry});
      is_listed = true;
    }
  }
  if (const Json* other = is_listed ? nullptr : find(schema, "additionalProperties")) add_term(terms, {other});
}

void SchemaReader::add_property(Terms& terms, const Json& schema, std::string_view name) {
  const Json* listed = find_object(schema, "properties");
  const Json* own = listed == nullptr ? nullptr : find(*listed, name);
  if (own != nullptr) add_term(terms, {own});
  add_unlisted(terms, schema, own != nullptr, [&](std::string_view pattern) { return name_matches(name, pattern); });
}

Terms SchemaReader::property(const SchemaShape& shape, std::string_view name) {
  Terms terms;
  for (const Json* schema : shape.schemas) add_property(terms, *schema, name);
  budget_.spend(shape.demands.size() / 4);
  for (const SchemaShape::Demand& demand : shape.demands) {
    if (demand.unfit != nullptr && demand.name == name) add_term(terms, {demand.unfit, false});
  }
  return terms;
}

std::vector<std::string_view> SchemaReader::name_patterns(const SchemaShape& shape) {
  std::vector<std::string_view> all;
  for (const Json* schema : shape.schemas) {
    const Json* patterns = find_object(*schema, "patternProperties");
    if (patterns == nullptr || !budget_.spend(4 * patterns->size())) continue;
    for (auto entry = patterns->begin(); entry != patterns->end(); ++entry) all.emplace_back(entry.key());
  }
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

Terms SchemaReader::other_property(const SchemaShape& shape, std::span<const std::string_view> matched) {
  Terms terms;
  const auto matches = [&](std::string_view pattern) { return std::ranges::find(matched, pattern) != matched.end(); };
  for (const Json* schema : shape.schemas) add_unlisted(terms, *schema, false, matches);
  return terms;
}

Terms SchemaReader::property_names(const SchemaShape& shape) {
  Terms terms;
  for (const Json* schema : shape.schemas) {
    if (const Json* names = find(*schema, "propertyNames")) add_term(terms, {names});
  }
  return terms;
}

bool SchemaReader::invites_other_properties(const SchemaShape& shape) {
  size_t listed = 0;
  for (const Json* schema : shape.schemas) {
    const Json* other = find(*schema, "additionalProperties");
    if ((other != nullptr && *other != false) || find(*schema, "patternProperties") != nullptr) return true;
    if (const Json* own = find_object(*schema, "properties")) listed += own->size();
  }
  return listed == 0 || listed < shape.members.least;
}

}  // namespace plimsoll
