// Takes the choices and exclusions out of a schema: anyOf, oneOf, not, if and dependencies.
#pragma once

#include "text/grammar/schema_reader.h"

namespace plimsoll {

// All that fits an alternative fits the schema. A value escapes an excluded schema by breaking one of its keywords, and
// ways to break one that would need a property that is not listed, or a rule that no grammar has, are left out.
class SchemaSolver {
 public:
  // If `keeps_branches`, an exclusion that would leave nothing of a branch is passed over.
  SchemaSolver(SchemaReader& reader, SchemaBudget& budget, bool keeps_branches)
      : reader_(reader), budget_(budget), keeps_branches_(keeps_branches) {}

  // Shapes without choices or exclusions. Where no type is named, they have those that their keywords speak of.
  std::vector<SchemaShape> alternatives(const Terms& terms, JsonTypes types = kAnyType);
  // What is left of an alternative's constants by its other keywords.
  std::vector<const Json*> constants(const SchemaShape& shape);
  bool fits(const Json& value, const Terms& terms);

 private:
  using Shapes = std::vector<SchemaShape>;

  Shapes choose(SchemaShape shape);
  void branch(const SchemaShape& shape, const SchemaShape::Choice& choice, Shapes& out);
  Shapes exclude(SchemaShape shape);
  Shapes solve(SchemaShape shape);

  // These add the ways for a value of the shape not to fit `other`.
  void escape(SchemaShape shape, const Json& other, Shapes& out);
  void escape_by_parts(const SchemaShape& shape, const Json& other, Shapes& out);
  void escape_by_bounds(const SchemaShape& shape, const Json& other, Shapes& out);
  void escape_by_items(const SchemaShape& shape, const Json& other, Shapes& out);
  void escape_by_properties(const SchemaShape& shape, const Json& other, Shapes& out);
  bool escapes_unaided(const SchemaShape& shape, const Json& other, Shapes& out);
  void offer(const SchemaShape& shape, JsonTypes types, Shapes& out, FunctionRef<void(SchemaShape&)> change);
  void keep(SchemaShape shape, Shapes& out);
  bool is_possible(const Terms& terms);

  // Leaves out only the types of which no value can fit.
  JsonTypes possible_types(const SchemaShape& shape, uint32_t levels = 2);
  bool fits(const Json& value, const SchemaShape& shape);
  bool fits_string(std::string_view text, const SchemaShape& shape);
  bool fits_array(const Json& array, const SchemaShape& shape);
  bool fits_object(const Json& object, const SchemaShape& shape);

  SchemaReader& reader_;
  SchemaBudget& budget_;
  bool keeps_branches_;
  bool left_out_ = false;  // some way to escape
  uint32_t escape_depth_ = 0;
  uint32_t value_depth_ = 0;
};

}  // namespace plimsoll
