#include "text/grammar/schema_reader.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/errors.h"
#include "text/grammar/string_pattern.h"

namespace plimsoll {
namespace {

constexpr size_t kMostSteps = 4'000'000;
constexpr size_t kMostCombined = 24;
constexpr size_t kMostAlternatives = 2048;
constexpr size_t kMostQuotedBytes = 200;

constexpr auto kUnenforced = std::to_array<std::string_view>(
    {"not", "if", "contains", "patternProperties", "minProperties", "maxProperties", "dependencies",
     "dependentRequired", "dependentSchemas", "unevaluatedItems", "unevaluatedProperties", "additionalItems",
     "multipleOf", "$dynamicRef", "$recursiveRef"});

constexpr auto kTypeNames =
    std::to_array<std::pair<std::string_view, JsonTypes>>({{"null", kNullType},
                                                           {"boolean", kBooleanType},
                                                           {"integer", kIntegerType},
                                                           {"number", kIntegerType | kFractionType},
                                                           {"string", kStringType},
                                                           {"array", kArrayType},
                                                           {"object", kObjectType}});

const Json* member(const Json& object, std::string_view name) {
  const auto found = object.find(name);
  return found == object.end() ? nullptr : &*found;
}

bool has(const Shape& shape, std::initializer_list<std::string_view> keywords) {
  return std::ranges::any_of(shape.schemas, [&](const Json* schema) {
    return std::ranges::any_of(keywords, [&](std::string_view keyword) { return schema->contains(keyword); });
  });
}

std::string_view text_of(const Json& string) { return string.get_ref<const std::string&>(); }

JsonTypes named_type(const Json& name) {
  for (const auto& [known, types] : kTypeNames) {
    if (name.is_string() && text_of(name) == known) return types;
  }
  return 0;
}

bool is_unenforced(std::string_view keyword, const Json& value) {
  if (keyword == "uniqueItems") return value != false;
  if (keyword == "propertyNames") return value != Json::object({{"type", "string"}});
  return std::ranges::find(kUnenforced, keyword) != kUnenforced.end();
}

}  // namespace

JsonTypes type_of(const Json& value) {
  if (value.is_number()) return std::trunc(value.get<double>()) == value.get<double>() ? kIntegerType : kFractionType;
  if (value.is_structured()) return value.is_array() ? kArrayType : kObjectType;
  if (value.is_string()) return kStringType;
  return value.is_boolean() ? kBooleanType : kNullType;
}

void SchemaReader::cannot_enforce(std::string_view what) {
  std::optional<Error>& first = strict_ ? error_ : passed_over_;
  if (first) return;
  first = bad_usage("the schema's {:.{}} cannot be enforced while sampling; leave it out", what, kMostQuotedBytes);
}

void SchemaReader::exceed(std::string_view limit) {
  exceeded_ = true;
  if (!error_) error_ = bad_usage("the schema {}; simplify it", limit);
}

bool SchemaReader::spend(size_t steps) {
  steps_ += steps;
  if (steps_ > kMostSteps) exceed("takes too long to compile");
  return !exceeded_;
}

std::vector<const Json*> SchemaReader::find(const Shape& shape, const char* keyword, Test test) {
  std::vector<const Json*> values;
  for (const Json* schema : shape.schemas) {
    const Json* value = spend(schema->size()) ? member(*schema, keyword) : nullptr;
    if (value == nullptr) continue;
    if (test == nullptr || (value->*test)()) {
      values.push_back(value);
    } else {
      cannot_enforce(std::string("malformed \"") + keyword + "\"");
    }
  }
  return values;
}

Shape SchemaReader::root() {
  Shape shape;
  add(shape, root_);
  return shape;
}

void SchemaReader::add(Shape& shape, const Json& schema) {
  if (schema == false) shape.impossible = true;
  if (schema.is_boolean() || !spend(1 + schema.size())) return;
  if (!schema.is_object()) return cannot_enforce(std::string(schema.type_name()) + " in place of a schema");
  if (schema.empty() || std::ranges::find(shape.schemas, &schema) != shape.schemas.end()) return;
  if (shape.schemas.size() == kMostCombined) return exceed("combines more than 24 schemas for one value");
  shape.schemas.push_back(&schema);
  for (auto entry = schema.begin(); entry != schema.end(); ++entry) {
    const std::string& keyword = entry.key();
    const bool combines = keyword == "allOf" || keyword == "anyOf" || keyword == "oneOf";
    if (is_unenforced(keyword, *entry) || (combines && !entry->is_array())) {
      cannot_enforce("\"" + keyword + "\"");
    } else if (keyword == "$ref") {
      add_reference(shape, *entry);
    } else if (keyword == "allOf") {
      for (const Json& part : *entry) add(shape, part);
    } else if (combines) {
      shape.choices.emplace_back(&*entry, keyword == "oneOf");
    }
  }
}

void SchemaReader::add_reference(Shape& shape, const Json& reference) {
  const Json* target = nullptr;
  if (reference.is_string() && text_of(reference).starts_with('#') && spend(text_of(reference).size())) {
    try {
      target = &root_.at(Json::json_pointer(std::string(text_of(reference).substr(1))));
    } catch (const Json::exception&) {
      target = nullptr;
    }
  }
  if (target == nullptr) return cannot_enforce("$ref " + reference.dump() + ", which is no part of it,");
  add(shape, *target);
}

std::vector<Shape> SchemaReader::alternatives(Shape shape) {
  if (shape.impossible || exceeded_) return {};
  if (shape.choices.empty()) return {std::move(shape)};
  const auto [list, exclusive] = shape.choices.back();
  shape.choices.pop_back();
  std::vector<Shape> all;
  std::vector<size_t> branches;
  for (size_t i = 0; i < list->size() && !exceeded_; ++i) {
    if (++alternatives_ > kMostAlternatives) exceed("has more than 2,048 alternatives");
    Shape branch = shape;
    add(branch, (*list)[i]);
    for (Shape& alternative : alternatives(std::move(branch))) all.push_back(std::move(alternative));
    branches.resize(all.size(), i);
  }
  if (exclusive && strict_) check_exclusive(all, branches);
  return all;
}

void SchemaReader::check_exclusive(const std::vector<Shape>& shapes, const std::vector<size_t>& branches) {
  for (size_t i = 0; i < shapes.size(); ++i) {
    for (size_t j = 0; j < shapes.size() && spend(1); ++j) {
      if (branches[i] == branches[j] || never_fits(shapes[i], shapes[j])) continue;
      return cannot_enforce("\"oneOf\" with alternatives that may overlap (\"anyOf\" allows that)");
    }
  }
}

bool SchemaReader::share_no_value(const Shape& a, const Shape& b) {
  if (a.impossible || b.impossible || (allowed_types(a) & allowed_types(b)) == 0) return true;
  Shape both = a;
  both.schemas.insert(both.schemas.end(), b.schemas.begin(), b.schemas.end());
  const auto values = constants(both);
  return values && values->empty();
}

// Objects are told apart by a property that one of them requires.
bool SchemaReader::never_fits(const Shape& written, const Shape& other) {
  const JsonTypes common = types(written) & allowed_types(other);
  if (common == 0 || share_no_value(written, other)) return true;
  if (common != kObjectType || has(written, {"enum", "const"})) return false;
  const std::vector<Property> listed = properties(written);
  const auto differs = [&](const Property& it) {
    return it.required && share_no_value(property(written, it.name), property(other, it.name));
  };
  const auto is_missing = [&](const Property& it) {
    return it.required && !invites_other_properties(written) &&
           std::ranges::find(listed, it.name, &Property::name) == listed.end();
  };
  const std::vector<Property> wanted = properties(other);
  return std::ranges::any_of(listed, differs) || std::ranges::any_of(wanted, differs) ||
         std::ranges::any_of(wanted, is_missing);
}

JsonTypes SchemaReader::allowed_types(const Shape& shape) {
  JsonTypes allowed = kAnyType;
  for (const Json* type : find(shape, "type", nullptr)) {
    JsonTypes named = 0;
    for (const Json& name : *type) named |= named_type(name);  // a lone name is its own list
    if (named == 0) cannot_enforce("type " + type->dump());
    if (named != 0 && spend(type->size())) allowed &= named;
  }
  return allowed;
}

JsonTypes SchemaReader::types(const Shape& shape) {
  const JsonTypes allowed = allowed_types(shape);
  if (allowed != kAnyType || has(shape, {"enum", "const"})) return allowed;
  if (has(shape, {"properties", "required", "additionalProperties"})) return kObjectType;
  return has(shape, {"items", "prefixItems"}) ? kArrayType : kAnyType;
}

bool SchemaReader::fits_bounds(const Shape& shape, const Json& value) {
  if (value.is_number()) {
    const NumberRange range = number_range(shape);
    return value.get<double>() >= range.least && value.get<double>() <= range.most;
  }
  if (value.is_string()) {
    if (has(shape, {"pattern"})) cannot_enforce("\"pattern\" beside \"enum\" or \"const\"");
    if (!spend(text_of(value).size())) return false;
    const CountRange length = counts(shape, "minLength", "maxLength");
    const auto characters = std::ranges::count_if(text_of(value), [](char byte) { return (byte & 0xC0) != 0x80; });
    return characters >= length.least && characters <= length.most.value_or(UINT32_MAX);
  }
  if (value.is_structured() &&
      has(shape, {"properties", "required", "additionalProperties", "items", "prefixItems", "minItems", "maxItems"})) {
    cannot_enforce("\"enum\" or \"const\" beside keywords for objects or arrays");
  }
  return true;
}

std::optional<std::vector<const Json*>> SchemaReader::constants(const Shape& shape) {
  std::optional<std::vector<const Json*>> values;
  const auto keep_only = [&](std::vector<const Json*> allowed) {
    if (!values) {
      values = std::move(allowed);
    } else if (spend(values->size() * allowed.size())) {
      std::erase_if(*values, [&](const Json* value) {
        return std::ranges::none_of(allowed, [&](const Json* other) { return *other == *value; });
      });
    }
  };
  for (const Json* constant : find(shape, "const", nullptr)) keep_only({constant});
  for (const Json* list : find(shape, "enum", &Json::is_array)) {
    std::vector<const Json*> allowed;
    for (const Json& value : *list) allowed.push_back(&value);
    keep_only(std::move(allowed));
  }
  if (!values) return values;
  const JsonTypes allowed = allowed_types(shape);
  std::erase_if(*values, [&](const Json* value) {
    return !spend(1) || (type_of(*value) & allowed) == 0 || !fits_bounds(shape, *value);
  });
  return values;
}

NumberRange SchemaReader::number_range(const Shape& shape) {
  const NumberRange all;
  NumberRange range;
  for (const Json* bound : find(shape, "minimum", &Json::is_number)) {
    range.least = std::max(range.least, bound->get<double>());
  }
  for (const Json* bound : find(shape, "maximum", &Json::is_number)) {
    range.most = std::min(range.most, bound->get<double>());
  }
  for (const Json* bound : find(shape, "exclusiveMinimum", &Json::is_number)) {
    range.least = std::max(range.least, std::nextafter(bound->get<double>(), all.most));
  }
  for (const Json* bound : find(shape, "exclusiveMaximum", &Json::is_number)) {
    range.most = std::min(range.most, std::nextafter(bound->get<double>(), all.least));
  }
  return range;
}

CountRange SchemaReader::counts(const Shape& shape, const char* least, const char* most) {
  const auto count = [](const Json* bound) {
    return static_cast<uint32_t>(std::clamp<double>(bound->get<double>(), 0, UINT32_MAX));
  };
  CountRange range;
  for (const Json* bound : find(shape, least, &Json::is_number)) range.least = std::max(range.least, count(bound));
  for (const Json* bound : find(shape, most, &Json::is_number)) {
    range.most = std::min(range.most.value_or(UINT32_MAX), count(bound));
  }
  return range;
}

// Where a schema has both, its pattern is taken to say what its format means.
std::optional<std::string_view> SchemaReader::pattern(const Shape& shape) {
  const std::vector<const Json*> patterns = find(shape, "pattern", &Json::is_string);
  if (patterns.size() > 1) cannot_enforce("second \"pattern\" for one string");
  if (!patterns.empty()) return text_of(*patterns[0]);
  const std::vector<const Json*> formats = find(shape, "format", &Json::is_string);
  if (formats.size() > 1) cannot_enforce("second \"format\" for one string");
  if (formats.empty()) return std::nullopt;
  const std::optional<std::string_view> known = pattern_of_format(text_of(*formats[0]));
  if (!known) cannot_enforce("format " + formats[0]->dump());
  return known;
}

size_t SchemaReader::prefix_items(const Shape& shape) {
  size_t count = 0;
  for (const Json* list : find(shape, "prefixItems", &Json::is_array)) count = std::max(count, list->size());
  return count;
}

Shape SchemaReader::item(const Shape& shape, size_t index) {
  Shape result;
  for (const Json* schema : shape.schemas) {
    const Json* prefix = spend(schema->size()) ? member(*schema, "prefixItems") : nullptr;
    const bool listed = prefix != nullptr && prefix->is_array() && index < prefix->size();
    if (const Json* own = listed ? &(*prefix)[index] : member(*schema, "items")) add(result, *own);
  }
  return result;
}

std::vector<SchemaReader::Property> SchemaReader::properties(const Shape& shape) {
  std::vector<Property> all;
  const auto note = [&](std::string_view name, bool required) {
    if (!spend(1 + all.size())) return;
    const auto known = std::ranges::find(all, name, &Property::name);
    (known == all.end() ? all.emplace_back(name) : *known).required |= required;
  };
  for (const Json* listed : find(shape, "properties", &Json::is_object)) {
    for (auto entry = listed->begin(); entry != listed->end(); ++entry) note(entry.key(), false);
  }
  for (const Json* required : find(shape, "required", &Json::is_array)) {
    for (const Json& name : *required) {
      name.is_string() ? note(text_of(name), true) : cannot_enforce("malformed \"required\"");
    }
  }
  return all;
}

Shape SchemaReader::property(const Shape& shape, std::optional<std::string_view> name) {
  Shape result;
  for (const Json* schema : shape.schemas) {
    const Json* listed = name && spend(schema->size()) ? member(*schema, "properties") : nullptr;
    const Json* own = listed != nullptr && spend(listed->size()) ? member(*listed, *name) : nullptr;
    if (own == nullptr) own = member(*schema, "additionalProperties");
    if (own != nullptr) add(result, *own);
  }
  return result;
}

bool SchemaReader::invites_other_properties(const Shape& shape) {
  const std::vector<const Json*> others = find(shape, "additionalProperties", nullptr);
  if (others.empty()) return !has(shape, {"properties"});
  return std::ranges::none_of(others, [](const Json* schema) { return *schema == false; });
}

}  // namespace plimsoll
