// Reads the keywords of a JSON Schema, from draft 4 to 2020-12. Trouble goes to the budget, and reading goes on.
#pragma once

#include <map>

#include "text/grammar/shape.h"

namespace plimsoll {

JsonTypes type_of(const Json& value);
inline std::string_view text_of(const Json& string) { return string.get_ref<const std::string&>(); }
inline JsonList list_of(const Json& array) { return array.get_ref<const Json::array_t&>(); }

class SchemaReader {
 public:
  struct Property {
    std::string_view name;
    bool required = false;
    bool absent = false;
  };

  SchemaReader(const Json& root, SchemaBudget& budget);

  Terms root();
  SchemaShape shape(const Terms& terms);
  void add(SchemaShape& shape, const Json& schema);
  // Only the keywords that need no other schema: bounds, constants, patterns and formats.
  void add_plain(SchemaShape& shape, const Json& schema);
  void add_required(SchemaShape& shape, const Json& names);

  const Json* find(const Json& schema, std::string_view keyword);
  // What its $ref names, if it has one.
  const Json* target(const Json& schema);
  // Up to draft 7, a $ref hides the keywords beside it. A value keeps to them all the same, but cannot rely on them.
  bool hides_keywords(const Json& schema) { return is_old_draft_ && find(schema, "$ref") != nullptr; }

  // The values that enum and const leave, by type and equality alone.
  std::vector<const Json*> constants(const SchemaShape& shape);
  bool same_value(const Json& a, const Json& b);
  bool meets(std::string_view text, const TextCondition& condition);

  size_t prefix_items(const Json& schema);
  size_t prefix_items(const SchemaShape& shape);
  Terms item(const SchemaShape& shape, size_t index);

  std::vector<Property> properties(const SchemaShape& shape);
  void add_property(Terms& terms, const Json& schema, std::string_view name);
  Terms property(const SchemaShape& shape, std::string_view name);
  std::vector<std::string_view> name_patterns(const SchemaShape& shape);
  // For a name that is not listed, and matches just these patterns.
  Terms other_property(const SchemaShape& shape, std::span<const std::string_view> matched);
  Terms property_names(const SchemaShape& shape);
  // Others are written where no properties are listed, or a keyword asks for them.
  bool invites_other_properties(const SchemaShape& shape);

 private:
  bool is_only_reference(const Json& schema);
  void add_term(Terms& terms, Term term);
  void add_keyword(SchemaShape& shape, const Json& schema, const std::string& keyword, const Json& value);
  void add_plain_keyword(SchemaShape& shape, const Json& schema, const std::string& keyword, const Json& value);
  void add_bound(SchemaShape& shape, const Json& schema, const std::string& keyword, const Json& value);
  void add_step(SchemaShape& shape, const Json& value);
  void add_types(SchemaShape& shape, const Json& names);
  bool expect(bool is_well_formed, std::string_view keyword);
  const Json* find_object(const Json& schema, std::string_view keyword);
  const Json* find_prefix(const Json& schema);
  const Json* follow(const Json& resource, std::string_view reference);
  void follow_embedded(const Json& value, const Json* resource, uint32_t depth);
  void add_unlisted(Terms& terms, const Json& schema, bool is_listed, FunctionRef<bool(std::string_view)> matches);
  bool name_matches(std::string_view name, std::string_view pattern);

  const Json& root_;
  SchemaBudget& budget_;
  HeapCharge charge_;
  bool is_old_draft_ = false;
  uint32_t depth_ = 0;
  std::map<const Json*, const Json*> targets_;
  std::map<TextCondition, std::optional<Automaton>> automata_;
};

}  // namespace plimsoll
