// JSON Schemas as grammars: what they take, what they refuse, and that all they can write fits.
#include <gmock/gmock.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <nlohmann/json.hpp>

#include <cmath>
#include <fstream>
#include <random>

#include "text/grammar/regex_rule.h"
#include "text/heap_meter.h"
#include "text/schema_fixture.h"

namespace plimsoll {
namespace {

using ::testing::HasSubstr;
using Use = SchemaCompiler::Use;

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

// A slow twin of the grammar, which knows nothing of patterns, formats and old drafts.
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
    if (keyword == "not") return !fits(value, rule);
    if (keyword == "if") return fits(value, schema.value(fits(value, rule) ? "then" : "else", Json(true)));
    if (value.is_number()) return keeps_number(value, keyword, rule);
    if (value.is_object()) return keeps_object(value, schema, keyword, rule);
    if (value.is_array()) return keeps_array(value, schema, keyword, rule);
    if (!value.is_string()) return true;
    const Json length = std::ranges::count_if(value.get<std::string>(), [](char it) { return (it & 0xC0) != 0x80; });
    return (keyword != "minLength" || length >= rule) && (keyword != "maxLength" || length <= rule);
  }

  static bool keeps_number(const Json& value, const std::string& keyword, const Json& rule) {
    if (keyword == "multipleOf") return std::fmod(value.get<long double>(), rule.get<long double>()) == 0;
    return (keyword != "minimum" || value >= rule) && (keyword != "maximum" || value <= rule) &&
           (keyword != "exclusiveMinimum" || value > rule) && (keyword != "exclusiveMaximum" || value < rule);
  }

  bool keeps_array(const Json& value, const Json& schema, const std::string& keyword, const Json& rule) const {
    if (keyword == "contains") return std::ranges::any_of(value, [&](const Json& it) { return fits(it, rule); });
    if (keyword == "uniqueItems") {
      return std::ranges::all_of(value,
                                 [&](const Json& it) { return std::count(value.begin(), value.end(), it) == 1; });
    }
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
      if (keyword == "propertyNames" && !fits(name, rule)) return false;
      if (keyword == "dependentRequired" && rule.contains(name) && !keeps_object(value, schema, "required", rule[name]))
        return false;
      if (!is_listed && schema.contains("patternProperties")) continue;
      if (keyword != (is_listed ? "properties" : "additionalProperties")) continue;
      if (!fits(member, is_listed ? rule[name] : rule)) return false;
    }
    if (keyword == "minProperties") return value.size() >= rule;
    if (keyword == "maxProperties") return value.size() <= rule;
    return keyword != "required" ||
           std::ranges::all_of(rule, [&](const Json& name) { return value.contains(name.get<std::string>()); });
  }

  const Json& root_;
};

// How many of the walks came to an end.
int expect_walks_fit(const Json& schema, const Grammar& grammar, std::mt19937& random) {
  int whole = 0;
  for (int i = 0; i < 12; ++i) {
    const Walk walk = random_walk(grammar, random, 400);
    EXPECT_FALSE(walk.is_stuck) << schema << " has a dead end after " << walk.text;
    if (!walk.is_whole) continue;
    ++whole;
    const Json value = Json::parse(walk.text, nullptr, false);
    EXPECT_TRUE(!value.is_discarded() && Validator(schema).fits(value, schema)) << schema << walk.text;
  }
  return whole;
}

TEST(Schema, WritesOnlyWhatFits) {
  std::mt19937 random(1);
  for (const Json& one : read_cases()) {
    const Json& schema = one["schema"];
    if (schema.contains("$schema")) continue;
    for (const Use use : {Use::kAnswer, Use::kArguments}) {
      EXPECT_GT(expect_walks_fit(schema, *compile(schema, use), random), 0) << schema;
    }
  }
}

Json random_schema(std::mt19937& random, int depth) {
  static const Json kPlain = Json::parse(R"([{"type": "integer"}, {"type": "number"}, {"type": "string"},
      {"type": "object"}, {"type": ["array", "null"]}, {"const": 1}, {"enum": ["a", 2, true]}, {"minimum": 2},
      {"exclusiveMaximum": 3}, {"multipleOf": 3}, {"maxLength": 1}, {"minItems": 1}, {"maxItems": 2},
      {"required": ["a"]}, {"required": ["b"]}, {"additionalProperties": false}, {"minProperties": 2},
      {"maxProperties": 1}, {"dependentRequired": {"a": ["b"]}}])");
  const auto part = [&] { return random_schema(random, depth - 1); };
  Json schema = Json::object();
  for (uint32_t keywords = 1 + random() % 2; keywords > 0; --keywords) {
    const uint32_t kind = depth == 0 ? 11 : random() % 12;
    if (kind < 3) schema[std::array{"oneOf", "anyOf", "allOf"}[kind]] = Json::array({part(), part()});
    if (kind >= 3 && kind < 7)
      schema[std::array{"not", "items", "contains", "additionalProperties"}[kind - 3]] = part();
    if (kind == 7) schema.update({{"if", part()}, {"then", part()}, {"else", part()}});
    if (kind == 8 || kind == 9) schema["properties"] = {{"a", part()}, {"b", part()}};
    if (kind > 9) schema.update(kPlain[random() % kPlain.size()]);
  }
  return schema;
}

TEST(Schema, WritesOnlyWhatFitsRandomCombinations) {
  std::mt19937 random(3);
  int whole = 0;
  for (int round = 0; round < 200; ++round) {
    const Json schema = random_schema(random, 1 + round % 3);
    const Result<Grammar> grammar = compile(schema);
    if (grammar.ok() && grammar->start != kDeadState) whole += expect_walks_fit(schema, *grammar, random);
  }
  EXPECT_GT(whole, 1500);
}

std::string random_pattern(std::mt19937& random, int depth) {
  constexpr std::array kAtoms = {"a", "b", "\xC3\xA9", ".", "[^a]", "[b-\xC3\xBF]", "ab"};
  constexpr std::array kRepeats = {"", "", "*", "+", "?", "{2}", "{1,3}?"};
  if (depth == 0) return kAtoms[random() % kAtoms.size()];
  const std::string first = random_pattern(random, depth - 1);
  const std::string second = random_pattern(random, depth - 1);
  const uint32_t kind = random() % 6;
  if (kind < 2) return (kind == 0 ? "(?=" : "(?!") + first + ")" + second;
  return "(" + first + (kind < 4 ? "|" : "") + second + ")" + kRepeats[random() % kRepeats.size()];
}

bool pcre_matches(const std::string& pattern, const std::string& text) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                                   PCRE2_UTF | PCRE2_ANCHORED | PCRE2_ENDANCHORED, &error, &offset, nullptr);
  pcre2_match_data* match = pcre2_match_data_create(1, nullptr);
  const int result = pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0, 0, match, nullptr);
  pcre2_match_data_free(match);
  pcre2_code_free(code);
  return result >= 0;
}

TEST(Pattern, MatchesAsPcreDoes) {
  std::mt19937 random(4);
  int matches = 0;
  for (int round = 0; round < 100; ++round) {
    const std::string pattern = random_pattern(random, 1 + round % 3);
    GrammarBuilder builder;
    const Result<StateId> rule = regex_rule(builder, pattern);
    if (!rule.ok() && rule.error().message.find("too complex") != std::string::npos) continue;
    const StateId start = builder.call(rule.ok() ? *rule : kDeadState, kEndState);
    const Grammar grammar = std::move(builder).finish(start);
    for (int i = 0; i < 30; ++i) {
      std::string text;
      for (uint32_t size = random() % 5; size > 0; --size) text += std::array{"a", "b", "\xC3\xA9"}[random() % 3];
      matches += pcre_matches(pattern, text) ? 1 : 0;
      EXPECT_EQ(takes(grammar, text), pcre_matches(pattern, text)) << pattern << " on " << text;
    }
  }
  EXPECT_GT(matches, 200);
}

TEST(Pattern, KnowsUnicodeProperties) {
  const Grammar letters = *compile({{"type", "string"}, {"pattern", R"(^\p{Lu}\p{L}+$)"}});
  EXPECT_TRUE(takes(letters, "\"\u00C9t\u4E2D\""));
  EXPECT_FALSE(takes(letters, "\"\u00E9t\""));
  EXPECT_FALSE(takes(letters, "\"A\u00D7\""));
}

TEST(Pattern, OverrulesAFormatThatItContradicts) {
  EXPECT_TRUE(takes(*compile({{"format", "time"}, {"pattern", R"(^\d\d:\d\d$)"}}), R"("12:30")"));
}

TEST(Schema, EndsASetThatHasRunOutAndSeesThroughSpellings) {
  const Grammar flags = *compile(Json::parse(R"({"items": {"enum": ["ab", "ac"]}, "uniqueItems": true})"));
  const auto matcher = std::make_unique<Matcher>(flags);
  ASSERT_TRUE(matcher->advance(R"(["ab", "a)"));
  EXPECT_FALSE(matcher->allows("b"));
  ASSERT_TRUE(matcher->advance(R"(c")"));
  EXPECT_FALSE(matcher->allows(","));
  EXPECT_TRUE(matcher->allows("]"));
  EXPECT_EQ(compile(Json::parse(R"({"items": {"type": "boolean"}, "uniqueItems": true, "minItems": 3})"))->start,
            kDeadState);

  EXPECT_FALSE(takes(*compile({{"uniqueItems", true}}), R"(["a", "\u0061"])"));
  EXPECT_FALSE(takes(*compile({{"minProperties", 2}}), R"({"a": 1, "\u0061": 2})"));
  const Json open = Json::parse(R"({"properties": {"id": {"type": "integer"}}, "additionalProperties": true})");
  EXPECT_FALSE(takes(*compile(open), R"({"i\u0064": "x"})"));
}

TEST(Schema, TakesEachOfManyTitledConstants) {
  Json schema;
  for (int i = 0; i < 300; ++i)
    schema["oneOf"].push_back({{"const", "zone " + std::to_string(i)}, {"title", "A zone"}});
  const Result<Grammar> grammar = compile(schema);
  ASSERT_TRUE(grammar.ok()) << grammar.error().message;
  for (const char* text : {R"("zone 0")", R"("zone 299")"}) EXPECT_TRUE(takes(*grammar, text));
}

TEST(Schema, SharesEqualPartsBetweenSchemas) {
  GrammarBuilder builder;
  const JsonRules rules(builder);
  StateId last = kDeadState;
  for (int tool = 0; tool < 512; ++tool) {
    Json schema = {{"required", {"count"}}};
    int place = 0;
    for (const Json& part :
         Json::parse(R"([{"type": "string"}, {"type": "string", "maxLength": 80}, {}, {"type": "object"},
             {"type": "number", "minimum": 1, "maximum": 100}, {"enum": ["open", "closed"]}, {"format": "date-time"},
             {"type": "array", "items": {"type": "string", "format": "uri"}}, {"type": "string", "format": "uuid"}])")) {
      schema["properties"]["field_" + std::to_string(tool) + "_" + std::to_string(++place)] = part;
    }
    schema["properties"]["count"] = {{"type", "integer"}, {"minimum", 1}};
    SchemaCompiler compiler(rules, schema, Use::kArguments);
    last = compiler.rule(kObjectType);
    ASSERT_TRUE(compiler.enforced().ok()) << tool;
  }
  const StateId start = builder.call(last, kEndState);
  const Grammar grammar = std::move(builder).finish(start);
  EXPECT_TRUE(takes(grammar, R"({"field_511_6": "open", "count": 2})"));
  EXPECT_FALSE(takes(grammar, R"({"field_511_6": "open"})"));
}

TEST(Schema, GivesAToolWithAnEmptyListOfPropertiesNoArguments) {
  EXPECT_FALSE(takes(*compile(Json::parse(R"({"properties": {}})"), Use::kArguments), R"({"a": 1})"));
  const Json nested = Json::parse(R"({"properties": {"inputs": {"type": "object", "properties": {}}}})");
  EXPECT_TRUE(takes(*compile(nested, Use::kArguments), R"({"inputs": {"a": 1}})"));
}

TEST(Schema, LeavesAnArgumentAloneBesideAPatternThatIsPassedOver) {
  const Json schema = Json::parse(R"({"properties": {"id": {}}, "patternProperties": {"(?<=x)y": {"type": "null"}}})");
  EXPECT_TRUE(takes(*compile(schema, Use::kArguments), R"({"id": 1})"));
}

TEST(Schema, HoldsParametersInTagsToTheirPatternsAndNames) {
  GrammarBuilder builder;
  const JsonRules rules(builder);
  const Json schema =
      Json::parse(R"({"properties": {"id": {"type": "string", "pattern": "^a"}}, "additionalProperties": true})");
  SchemaCompiler compiler(rules, schema, Use::kArguments);
  const std::vector<SchemaCompiler::Parameter> parameters = compiler.parameters("</v>");
  ASSERT_EQ(parameters.size(), 2);
  EXPECT_FALSE(parameters[0].any_string);
  const StateId text = builder.call(parameters[0].text, kEndState);
  const StateId start =
      builder.either(builder.literal("=", text), builder.literal(":", builder.call(parameters[1].key, kEndState)));
  const Grammar grammar = std::move(builder).finish(start);
  for (const char* good : {"=a\n\"</", ":i", ":idea", ":\u540D"}) EXPECT_TRUE(takes(grammar, good)) << good;
  for (const char* bad : {"=b", "=a</v>", ":id", ":", ":a b"}) EXPECT_FALSE(takes(grammar, bad)) << bad;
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

  Json many = {{"required", {"p59"}}};
  for (int i = 0; i < 60; ++i) many["properties"]["p" + std::to_string(i)] = Json::object();
  EXPECT_TRUE(takes(*compile(many, Use::kArguments), R"({"p50":0,"p59":1,"p40":2,"p0":3})"));
  EXPECT_FALSE(takes(*compile(many, Use::kArguments), R"({"p50":0,"p0":3})"));
}

TEST(Schema, AReferenceStartsFromTheNearestAddress) {
  const Grammar grammar = *compile(Json::parse(R"({"$defs": {"n": {"type": "string"}, "m": {"type": "null"}},
      "prefixItems": [{"$ref": "#/$defs/n"},
                      {"$id": "urn:inner", "$defs": {"n": {"type": "integer"}},
                       "prefixItems": [{"$ref": "#/$defs/n"}, {"$ref": "#/$defs/m"}]}]})"));
  EXPECT_TRUE(takes(grammar, R"(["a",[1,null]])"));
  EXPECT_FALSE(takes(grammar, R"(["a",["b",null]])"));
  EXPECT_FALSE(takes(grammar, R"([1,[1,null]])"));
}

TEST(Schema, RefusesForAnswersWhatItRelaxesForArguments) {
  for (const auto& [schema, named] : std::vector<std::pair<std::string, std::string>>{
           {R"({"unevaluatedProperties": false})", "unevaluatedProperties"},
           {R"({"type": "integer", "multipleOf": 1e-30})", "multipleOf"},
           {R"x({"type": "string", "pattern": "(?<=a)b"})x", "lookbehind"},
           {R"({"type": "string", "pattern": "^(a)\\1$"})", "backreference"},
           {R"({"type": "string", "pattern": "a.{30}$"})", "too complex"},
           {R"({"$ref": "other.json"})", "other.json"},
           {R"({"$ref": "#/$defs/missing"})", "missing"},
           {R"({"type": "integer", "oneOf": [{"multipleOf": 2}, {"multipleOf": 3}]})", "overlap"},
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

TEST(Schema, RefusesWhatPassesALimitWithinItsHeap) {
  const auto expect_refused = [](const Json& schema, const char* reason) {
    const HeapMeter meter;
    const Result<Grammar> grammar = compile(schema);
    EXPECT_LE(meter.peak(), SchemaCompiler::kMostHeap.count()) << reason;
    ASSERT_FALSE(grammar.ok()) << reason;
    EXPECT_THAT(grammar.error().message, HasSubstr(reason));
  };
  Json deep = Json::object();
  for (int i = 0; i < 50; ++i) deep = {{"items", deep}};
  expect_refused(deep, "deep");

  Json product;
  for (int i = 0; i < 7; ++i) product["allOf"].push_back({{"anyOf", std::vector<Json>(8, {{"minimum", i}})}});
  expect_refused(product, "alternatives");

  expect_refused({{"type", "string"}, {"pattern", "^(\\w{1000}){20}$"}}, "too complex");

  Json bounds;
  for (int i = 0; i < 2000; ++i) bounds["prefixItems"].push_back({{"type", "number"}, {"maximum", 1e9 / (i + 7)}});
  expect_refused(bounds, "states");

  Json copies = {{"const", std::string(100'000, 'a')}, {"anyOf", std::vector<Json>(1000, {{"type", "string"}})}};
  expect_refused(copies, "memory");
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
