#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "plimsoll/bytes.h"
#include "text/grammar/schema_reader.h"

namespace plimsoll {

// Turns a JSON Schema into rules. All that they allow fits the schema, though not all that fits is allowed.
class SchemaCompiler {
 public:
  enum class Use : uint8_t {
    kAnswer,     // what cannot be enforced is an error, and properties come in the schema's order
    kArguments,  // it is passed over, and they come in any order
  };

  // A property of the top object, for the formats that write each in tags and its strings without quotes.
  struct Parameter {
    std::optional<std::string> name;  // nothing stands for any name
    bool required = false;
    JsonTypes types = 0;
    StateId other_than_string = kDeadState;  // a rule
    bool any_string = false;
    std::vector<std::string> strings;
    StateId text = kDeadState;  // a rule for strings that are held to a length or a pattern
    StateId key = kDeadState;   // a rule for its names, if it has no one name
  };

  SchemaCompiler(const JsonRules& rules, const Json& schema, Use use);

  // A rule for the schema's values of these types.
  StateId rule(JsonTypes types);
  std::vector<Parameter> parameters(std::string_view value_close = {});
  Status status();
  // Fails also for what was passed over.
  Status enforced();

  // The most that compiling takes, besides the schema and the states.
  static constexpr Bytes kMostHeap = MiB(4);

 private:
  StateId rule(const Shape& shape, JsonTypes types = kAnyType);
  StateId alternative(const Shape& shape, JsonTypes types);
  StateId constants(const std::vector<const Json*>& values, JsonTypes types);
  StateId number(const Shape& shape, bool fractions);
  StateId string(const Shape& shape);
  StateId array(const Shape& shape);
  StateId object(const Shape& shape);
  StateId after_key(const Shape& value);
  StateId other_property(const Shape& shape, const std::vector<SchemaReader::Property>& listed);
  Parameter parameter(const Shape& object, std::optional<std::string_view> name);

  const JsonRules& json_;
  GrammarBuilder& builder_;
  SchemaReader reader_;
  Use use_;
  std::map<std::pair<Shape, JsonTypes>, StateId> rules_;
  uint32_t depth_ = 0;
  Bytes copied_;  // the strings of parameters, which references can repeat
};

}  // namespace plimsoll
