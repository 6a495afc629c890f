// What one or more JSON Schemas ask of a value.
#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/grammar/automaton.h"
#include "text/grammar/budget.h"
#include "text/grammar/json_rules.h"
#include "text/grammar/number_range.h"
#include "text/grammar/string_formats.h"

namespace plimsoll {

using Json = nlohmann::ordered_json;
using JsonList = std::span<const Json>;

// A schema that a value must fit, or must not.
struct Term {
  const Json* schema = nullptr;
  bool holds = true;

  auto operator<=>(const Term&) const = default;
};
using Terms = std::vector<Term>;

struct SchemaShape {
  // A keyword that can be met in more than one way.
  struct Choice {
    enum class Kind : uint8_t { kAnyOf, kOneOf, kIf, kDependency };

    Kind kind;
    const Json* source;     // the list, the schema that has the "if", or what the property brings with it
    std::string_view name;  // of that property
  };
  // Schemas that the value must not fit.
  struct Exclusion {
    JsonList schemas;
    const Json* except = nullptr;
  };
  // What a choice or an exclusion asks of a property.
  struct Demand {
    std::string_view name;
    bool present = true;
    const Json* unfit = nullptr;  // a schema that its value must not fit
  };

  explicit SchemaShape(SchemaBudget& budget) : charge(budget, 2 * sizeof(SchemaShape)) {}

  bool limits_text() const { return length.bounds() || !patterns.empty() || !formats.empty() || !unwanted.empty(); }

  HeapCharge charge;
  JsonTypes types = kAnyType;
  JsonTypes hinted = 0;              // the types that its keywords speak of
  std::vector<const Json*> schemas;  // with $ref and allOf followed; properties and items are looked up in them
  std::vector<Choice> choices;
  std::vector<Exclusion> exclusions;

  std::vector<JsonList> constants;  // the value is in each of these
  std::vector<JsonList> unwanted;   // and in none of these

  NumberRange range;
  std::optional<NumberStep> step;

  CountRange length;
  std::vector<TextCondition> patterns;
  std::vector<const StringFormat*> formats;

  CountRange items;
  bool unique_items = false;
  Terms contained;  // one item meets all of these

  CountRange members;
  std::vector<Demand> demands;
};

}  // namespace plimsoll
