// JSON Schemas as grammars: what they take, what they refuse, and that all they can write fits.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include <cmath>
#include <fstream>
#include <random>

#include "text/grammar/matcher.h"
#include "text/grammar/schema_compiler.h"

namespace plimsoll {
namespace {

using ::testing::HasSubstr;
using Use = SchemaCompiler::Use;

Result<Grammar> compile(const Json& schema, Use use = Use::kAnswer) {
  GrammarBuilder builder;
  const JsonRules rules(builder);
  SchemaCompiler compiler(rules, schema, use);
  const StateId start = builder.call(compiler.rule(kAnyType), kEndState);
  if (const Status status = compiler.status(); !status.ok()) return status.error();
  return std::move(builder).finish(start);
}

bool takes(const Grammar& grammar, std::string_view text) {
  const auto matcher = std::make_unique<Matcher>(grammar);
  for (size_t i = 0; i < text.size(); ++i) {
    if (!matcher->advance(text.substr(i, 1))) return false;
  }
  return matcher->allows_end();
}

std::vector<Json> read_cases() {
  std::vector<Json> cases;
  std::ifstream file(PLIMSOLL_TEST_DATA "/schema_cases.jsonl");
  for (std::string line; std::getline(file, line);) cases.push_back(Json::parse(line));
  return cases;
}

// tools/oracles/schema_cases.py writes the file, with the verdicts of Python's jsonschema.
TEST(Schema, JudgesValuesAsJsonschemaDoes) {
  const std::vector<Json> cases = read_cases();
  ASSERT_GE(cases.size(), 20);
  for (const Json& one : cases) {
    const Result<Grammar> grammar = compile(one["schema"]);
    ASSERT_TRUE(grammar.ok()) << one["schema"] << grammar.error().message;
    for (const Json& text : one["valid"])
      EXPECT_TRUE(takes(*grammar, text.get<std::string>())) << one["schema"] << text;
    for (const Json& text : one["invalid"]) {
      EXPECT_FALSE(takes(*grammar, text.get<std::string>())) << one["schema"] << text;
    }
  }
}

// A slow twin of the grammar, which knows nothing of patterns and formats.
class Validator {
 public:
  explicit Validator(const Json& root) : root_(root) {}

  bool fits(const Json& value, const Json& schema) const {
    if (schema.is_boolean()) return schema.get<bool>();
    return std::ranges::all_of(schema.items(),
                               [&](const auto& it) { return keeps(value, schema, it.key(), it.value()); });
  }

 private:
  static bool has_type(const Json& value, const Json& name) {
    if (name == "integer") return value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
    return name == value.type_name();
  }

  bool keeps(const Json& value, const Json& schema, const std::string& keyword, const Json& rule) const {
    const auto fitting = [&] { return std::ranges::count_if(rule, [&](const Json& it) { return fits(value, it); }); };
    if (keyword == "$ref") return fits(value, root_.at(Json::json_pointer(rule.get<std::string>().substr(1))));
    if (keyword == "type") return std::ranges::any_of(rule, [&](const Json& name) { return has_type(value, name); });
    if (keyword == "const") return value == rule;
    if (keyword == "enum") return std::count(rule.begin(), rule.end(), value) > 0;
    if (keyword == "anyOf") return fitting() > 0;
    if (keyword == "oneOf") return fitting() == 1;
    if (keyword == "allOf") return fitting() == std::ssize(rule);
    if (value.is_number()) return keeps_number(value, keyword, rule);
    if (value.is_object()) return keeps_object(value, schema, keyword, rule);
    if (value.is_array()) return keeps_array(value, schema, keyword, rule);
    if (!value.is_string()) return true;
    const Json length = std::ranges::count_if(value.get<std::string>(), [](char it) { return (it & 0xC0) != 0x80; });
    return (keyword != "minLength" || length >= rule) && (keyword != "maxLength" || length <= rule);
  }

  static bool keeps_number(const Json& value, const std::string& keyword, const Json& rule) {
    return (keyword != "minimum" || value >= rule) && (keyword != "maximum" || value <= rule) &&
           (keyword != "exclusiveMinimum" || value > rule) && (keyword != "exclusiveMaximum" || value < rule);
  }

  bool keeps_array(const Json& value, const Json& schema, const std::string& keyword, const Json& rule) const {
    const size_t prefix = schema.value("prefixItems", Json::array()).size();
    for (size_t i = 0; i < value.size(); ++i) {
      if (keyword == (i < prefix ? "prefixItems" : "items") && !fits(value[i], i < prefix ? rule[i] : rule))
        return false;
    }
    return (keyword != "minItems" || value.size() >= rule) && (keyword != "maxItems" || value.size() <= rule);
  }

  bool keeps_object(const Json& value, const Json& schema, const std::string& keyword, const Json& rule) const {
    const Json listed = schema.value("properties", Json::object());
    for (const auto& [name, member] : value.items()) {
      const bool is_listed = listed.contains(name);
      if (keyword != (is_listed ? "properties" : "additionalProperties")) continue;
      if (!fits(member, is_listed ? rule[name] : rule)) return false;
    }
    return keyword != "required" ||
           std::ranges::all_of(rule, [&](const Json& name) { return value.contains(name.get<std::string>()); });
  }

  const Json& root_;
};

// Takes random allowed bytes, and favours those that end something. Nothing if the text grows long.
std::optional<std::string> random_text(const Grammar& grammar, std::mt19937& random) {
  constexpr std::string_view kFavoured = "\"\"\"]},\\u.-dD8";
  const auto matcher = std::make_unique<Matcher>(grammar);
  for (std::string text; text.size() < 400;) {
    std::string allowed;
    for (int byte = 0; byte < 256; ++byte) {
      if (matcher->allows(std::string(1, static_cast<char>(byte)))) allowed += static_cast<char>(byte);
    }
    if (matcher->allows_end() && (allowed.empty() || random() % 4 == 0)) return text;
    if (allowed.empty()) ADD_FAILURE() << "a dead end after " << text;
    if (allowed.empty()) break;
    const char favoured = kFavoured[random() % kFavoured.size()];
    text += allowed.find(favoured) != std::string::npos ? favoured : allowed[random() % allowed.size()];
    matcher->advance(text.substr(text.size() - 1));
  }
  return std::nullopt;
}

TEST(Schema, WritesOnlyWhatFits) {
  std::mt19937 random(1);
  for (const Json& one : read_cases()) {
    for (const Use use : {Use::kAnswer, Use::kArguments}) {
      const Json& schema = one["schema"];
      const Grammar grammar = *compile(schema, use);
      int whole = 0;
      for (int i = 0; i < 12; ++i) {
        const std::optional<std::string> text = random_text(grammar, random);
        if (!text) continue;
        ++whole;
        const Json value = Json::parse(*text, nullptr, false);
        EXPECT_TRUE(!value.is_discarded() && Validator(schema).fits(value, schema)) << schema << *text;
      }
      EXPECT_GT(whole, 0) << schema;
    }
  }
}

TEST(Schema, BoundsNumbersExactly) {
  std::mt19937 random(2);
  const auto hundredths = [&] { return static_cast<int>(random() % 3000) - 1500; };
  for (int round = 0; round < 40; ++round) {
    const int least = hundredths();
    const int most = least + static_cast<int>(random() % 1500);
    const bool whole = round % 2 == 0;
    const Grammar grammar = *compile(
        {{"type", whole ? "integer" : "number"}, {"minimum", least / 100.0}, {"exclusiveMaximum", most / 100.0}});
    for (int value : {least - 1, least, least + 1, most - 1, most, most + 1, 0, hundredths(), least / 100 * 100,
                      most / 100 * 100, least / 100 * 100 + 100, most / 100 * 100 - 100}) {
      const std::string text = value % 100 == 0 ? std::to_string(value / 100) : Json(value / 100.0).dump();
      EXPECT_EQ(takes(grammar, text), value >= least && value < most && (!whole || value % 100 == 0))
          << text << " from " << least << " to " << most;
    }
  }
}

TEST(Schema, TakesOnlyWellFormedTextAndLittleSpace) {
  const Grammar any = *compile(Json::object());
  EXPECT_TRUE(takes(any, "{\n  \"a\": [\"\xF0\x9F\xA6\x89\\ud83e\\udd89\", -1.5e+10]\n}"));
  for (const std::string text : {"\"\xF0\x9F\"", "\"\xC0\x80\"", "\"\xED\xA0\x80\"", "\"\x80\"", "\"\\ud83e\"",
                                 "\"\\udd89\"", "\"\n\"", "01", "1.", "1e999", "[1,]", "[  1]", "[\n\n\n1]"}) {
    EXPECT_FALSE(takes(any, text)) << text;
  }
  EXPECT_FALSE(takes(any, "[\n" + std::string(25, ' ') + "1]"));
}

TEST(Schema, OrdersAnAnswersPropertiesButNotArguments) {
  const Json schema = Json::parse(R"({"properties": {"a": {}, "b": {}, "c": {}}, "required": ["b"]})");
  EXPECT_FALSE(takes(*compile(schema), R"({"b":1,"a":2})"));
  const Grammar arguments = *compile(schema, Use::kArguments);
  EXPECT_TRUE(takes(arguments, R"({"c":0,"b":1,"a":2})"));
  EXPECT_FALSE(takes(arguments, R"({"b":1,"b":2})"));
  EXPECT_FALSE(takes(arguments, R"({"c":1,"a":2})"));
}

TEST(Schema, RefusesForAnswersWhatItRelaxesForArguments) {
  for (const auto& [schema, named] : std::vector<std::pair<std::string, std::string>>{
           {R"({"not": {"type": "null"}})", "\"not\""},
           {R"({"type": "array", "uniqueItems": true})", "uniqueItems"},
           {R"({"type": "integer", "multipleOf": 3})", "multipleOf"},
           {R"x({"type": "string", "pattern": "^(?=a)b"})x", "pattern"},
           {R"({"type": "string", "pattern": "^(a*)*$"})", "pattern"},
           {R"({"type": "string", "format": "ipv6"})", "ipv6"},
           {R"({"$ref": "other.json"})", "other.json"},
           {R"({"$ref": "#/$defs/missing"})", "missing"},
           {R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})", "overlap"},
           {R"({"type": "text"})", "text"},
           {R"({"required": "a"})", "required"},
           {R"({"properties": {"a": 3}})", "in place of a schema"}}) {
    const Result<Grammar> strict = compile(Json::parse(schema));
    ASSERT_FALSE(strict.ok()) << schema;
    EXPECT_EQ(strict.error().kind, ErrorKind::kBadUsage);
    EXPECT_THAT(strict.error().message, HasSubstr(named));
    const Result<Grammar> relaxed = compile(Json::parse(schema), Use::kArguments);
    ASSERT_TRUE(relaxed.ok()) << schema;
    EXPECT_NE(relaxed->start, kDeadState) << schema;
  }
}

TEST(Schema, RefusesWhatPassesALimit) {
  Json deep = Json::object();
  for (int i = 0; i < 50; ++i) deep = {{"items", deep}};
  EXPECT_THAT(compile(deep).error().message, HasSubstr("deep"));

  Json product;
  for (int i = 0; i < 7; ++i) product["allOf"].push_back({{"anyOf", std::vector<Json>(8, {{"minimum", i}})}});
  EXPECT_THAT(compile(product).error().message, HasSubstr("alternatives"));

  const Json repeats = {{"type", "string"}, {"pattern", "^(\\w{1000}){20}$"}};
  EXPECT_THAT(compile(repeats).error().message, HasSubstr("states"));
}

TEST(Matcher, FollowsLongDeepAndAmbiguousText) {
  const Grammar counted = *compile({{"type", "string"}, {"maxLength", 3000}});
  EXPECT_TRUE(takes(counted, '"' + std::string(3000, 'a') + '"'));
  EXPECT_FALSE(takes(counted, '"' + std::string(3001, 'a') + '"'));

  // Each bracket doubles the ways to read the text.
  const Grammar doubling = *compile(Json::parse(R"({"anyOf": [{"type": "array", "items": {"$ref": "#"}},
      {"type": "array", "items": {"$ref": "#"}, "maxItems": 9}]})"));
  EXPECT_TRUE(takes(doubling, std::string(40, '[') + std::string(40, ']')));
  EXPECT_FALSE(takes(doubling, std::string(200, '[') + std::string(200, ']')));
}

}  // namespace
}  // namespace plimsoll
