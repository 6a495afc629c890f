#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "plimsoll/bytes.h"
#include "text/grammar/bare_keys.h"
#include "text/grammar/schema_solver.h"
#include "text/grammar/text_rule.h"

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

  SchemaCompiler(const JsonRules& rules, const Json& schema, Use use, Notation notation = Notation::kJson);

  // A rule for the schema's values of these types.
  StateId rule(JsonTypes types);
  // No text of theirs holds `value_close`.
  std::vector<Parameter> parameters(std::string_view value_close = {});
  Status status();
  // Fails also for what was passed over.
  Status enforced();

  // The most that compiling takes, besides the schema.
  static constexpr Bytes kMostHeap = Bytes(SchemaBudget::kMostHeld + Automaton::kMostHeap + GrammarBuilder::kMostHeap);

 private:
  using Property = SchemaReader::Property;
  // The properties that are not listed, and whose names match the same patterns.
  struct Others {
    StateId key;
    Terms value;
  };
  struct Rule {
    StateId start = kDeadState;
    bool is_built = false;
  };

  StateId rule(const Terms& terms, JsonTypes types = kAnyType);
  StateId build(const Terms& terms, JsonTypes types);
  StateId alternative(const SchemaShape& shape, JsonTypes types);
  StateId words(const SchemaShape& shape, JsonTypes types);
  StateId number(const SchemaShape& shape, JsonTypes types);
  StateId string(const SchemaShape& shape, Quoting quoting, std::vector<TextCondition> conditions = {});
  StateId string_value(const SchemaShape& shape);
  StateId between_quote_tokens(const SchemaShape& shape, std::vector<TextCondition> conditions);
  StateId array(const SchemaShape& shape);
  StateId item_loops(CountRange size, const std::vector<StateId>& items, StateId needed);
  double count_values(const Terms& terms);

  // In schema_objects.cc.
  StateId object(const SchemaShape& shape);
  StateId listed_key(std::string_view name, StateId next);
  StateId after_key(const Terms& value);
  std::vector<Property> properties(const SchemaShape& shape);
  bool takes_others(const SchemaShape& shape, bool is_top);
  std::vector<Others> others(const SchemaShape& shape, const std::vector<Property>& listed, Quoting quoting);
  StateId other_key(const SchemaShape& names, std::vector<TextCondition> conditions,
                    const std::vector<Property>& listed, Quoting quoting);
  StateId any_key_but(std::vector<std::string_view> taken, Quoting quoting);
  void add_values(Parameter& parameter, const Terms& terms, std::string_view value_close);

  const JsonRules& json_;
  GrammarBuilder& builder_;
  Use use_;
  Notation notation_;
  SchemaBudget budget_;
  HeapCharge charge_{budget_};  // for the rules, and the strings of parameters
  SchemaReader reader_;
  SchemaSolver solver_;
  std::map<std::pair<Terms, JsonTypes>, Rule> rules_;
  uint32_t depth_ = 0;
};

}  // namespace plimsoll
