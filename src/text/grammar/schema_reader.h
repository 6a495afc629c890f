// What a JSON Schema asks of a value.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plimsoll/result.h"
#include "text/grammar/json_rules.h"
#include "text/grammar/number_range.h"

namespace plimsoll {

using Json = nlohmann::ordered_json;

// The schemas that one value must fit at once, with $ref and allOf followed.
struct Shape {
  std::vector<const Json*> schemas;
  std::vector<std::pair<const Json*, bool>> choices;  // lists of alternatives, and whether just one may fit
  bool impossible = false;

  auto operator<=>(const Shape&) const = default;
};

JsonTypes type_of(const Json& value);

// Reads on past any trouble, and keeps the first for status().
class SchemaReader {
 public:
  struct Property {
    std::string_view name;
    bool required = false;
  };

  // Unless it is `strict`, what cannot be enforced is passed over.
  SchemaReader(const Json& root, bool strict) : root_(root), strict_(strict) {}

  Shape root();
  // Shapes without choices, which the rest take.
  std::vector<Shape> alternatives(Shape shape);

  // The types worth writing: where a schema names none, those that its keywords speak of.
  JsonTypes types(const Shape& shape);
  // The values that enum and const leave, if there is either.
  std::optional<std::vector<const Json*>> constants(const Shape& shape);
  NumberRange number_range(const Shape& shape);
  CountRange counts(const Shape& shape, const char* least, const char* most);
  std::optional<std::string_view> pattern(const Shape& shape);
  size_t prefix_items(const Shape& shape);
  Shape item(const Shape& shape, size_t index);
  std::vector<Property> properties(const Shape& shape);
  // Without a name, any property that is not listed.
  Shape property(const Shape& shape, std::optional<std::string_view> name);
  // Others are written where no properties are listed, or additionalProperties asks for them.
  bool invites_other_properties(const Shape& shape);

  void cannot_enforce(std::string_view what);
  void exceed(std::string_view limit);
  bool exceeded() const { return exceeded_; }
  Status status() const { return error_ ? Status(*error_) : Status(); }
  Status enforced() const { return passed_over_ ? Status(*passed_over_) : Status(); }

 private:
  using Test = bool (Json::*)() const noexcept;

  bool spend(size_t steps);
  // A keyword's values, if they pass the test.
  std::vector<const Json*> find(const Shape& shape, const char* keyword, Test test);
  void add(Shape& shape, const Json& schema);
  void add_reference(Shape& shape, const Json& reference);
  JsonTypes allowed_types(const Shape& shape);
  bool fits_bounds(const Shape& shape, const Json& value);
  bool share_no_value(const Shape& a, const Shape& b);
  bool never_fits(const Shape& written, const Shape& other);
  void check_exclusive(const std::vector<Shape>& shapes, const std::vector<size_t>& branches);

  const Json& root_;
  bool strict_;
  size_t steps_ = 0;
  size_t alternatives_ = 0;
  bool exceeded_ = false;
  std::optional<Error> error_;
  std::optional<Error> passed_over_;
};

}  // namespace plimsoll
