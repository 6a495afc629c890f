// Gemma 4's reasoning and calls.
#include "text/grammar/bare_keys.h"

#include <fstream>
#include <sstream>

#include "text/chat_fixture.h"
#include "text/schema_fixture.h"

namespace plimsoll {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;

std::string source() {
  return (std::stringstream() << std::ifstream(PLIMSOLL_TEST_DATA "/templates/bare_keys.jinja").rdbuf()).str();
}

// ` stands for the quote token.
std::string with_quotes(std::string_view text) {
  std::string out;
  for (const char& byte : text) out += byte == '`' ? kQuoteToken : std::string_view(&byte, 1);
  return out;
}

std::string as_json(std::string_view text) {
  BareKeysReader reader;
  std::string json;
  for (const char byte : text) json += reader.add(byte);
  return json;
}

Grammar grammar_of(const Json& schema) {
  GrammarBuilder builder;
  const JsonRules rules(builder);
  SchemaCompiler compiler(rules, schema, SchemaCompiler::Use::kArguments, Notation::kBareKeys);
  const StateId start = builder.call(compiler.rule(kAnyType), kEndState);
  EXPECT_TRUE(compiler.enforced().ok()) << schema;
  return std::move(builder).finish(start);
}

bool fits(const char* schema, std::string_view text) {
  return takes(grammar_of(Json::parse(schema)), with_quotes(text));
}

Json random_value(std::mt19937& random, int depth) {
  constexpr auto kBits = std::to_array<std::string_view>(
      {"a", " ", "\n", "\"", "\\", "<", "<|", "<|\"|", "|>", ":", ",", "{", "}", "[", "]", "\u00e9", "\x01"});
  const auto text = [&] {
    std::string out;
    for (size_t count = random() % 4; count > 0; --count) out += kBits[random() % kBits.size()];
    return out;
  };
  const size_t kind = random() % (depth == 0 ? 2 : 4);
  if (kind == 0) return text();
  if (kind == 1) return Json::parse("[null, true, -7, 0.5]")[random() % 4];
  Json value = kind == 2 ? Json::array() : Json::object();
  for (size_t count = random() % 4; count > 0; --count) {
    const Json member = random_value(random, depth - 1);
    (kind == 2 ? value.emplace_back() : value[text()]) = member;
  }
  return value;
}

TEST(BareKeys, AreReadBackAsTheyWereWrittenAndSoIsJson) {
  std::mt19937 random(5);
  for (int round = 0; round < 2000; ++round) {
    const Json value = random_value(random, 3);
    const std::string text = with_bare_keys(value).value_or("");
    ASSERT_EQ(Json::parse(as_json(text), nullptr, false), value) << text;
    ASSERT_EQ(Json::parse(as_json(value.dump(1)), nullptr, false), value);
  }
  EXPECT_EQ(with_bare_keys(Json::parse(R"({"a": ["b\"", 1], "c:": {}})")), with_quotes("{a:[`b\"`,1],`c:`:{}}"));
  EXPECT_EQ(with_bare_keys(Json::array({kQuoteToken})), std::nullopt);
}

TEST(BareKeys, HoldStringsToTheirSchemaWithoutEscapes) {
  const char* sized = R"({"type": "string", "minLength": 2, "maxLength": 3})";
  EXPECT_TRUE(fits(sized, "`\"\n\\`"));
  for (const char* text : {"`a`", "`abcd`", "\"ab\""}) EXPECT_FALSE(fits(sized, text)) << text;
  EXPECT_FALSE(fits(R"({"type": "string", "minLength": 1})", "`a`b`"));
  EXPECT_FALSE(fits(R"({"type": "string"})", "`a`b`"));
  EXPECT_TRUE(fits(R"({"const": {"a": ["x\n"]}})", "{a:[`x\n`]}"));
}

TEST(BareKeys, AreQuotedWhereTheyAreOdd) {
  const char* listed = R"({"properties": {"a-b": {"type": "null"}, "c:d": {"type": "null"}},
      "additionalProperties": {"type": "integer"}})";
  for (const char* text : {"{a-b:null}", "{`a-b`:null,`c:d`: null}", "{my key:1,`}`:2}"}) {
    EXPECT_TRUE(fits(listed, text)) << text;
  }
  for (const char* text : {"{a-b:1}", "{`a-b`:1}", "{c:d:null}", "{\"e\":1}", "{:1}"}) {
    EXPECT_FALSE(fits(listed, text)) << text;
  }
}

TEST(BareKeys, KeepTheItemsOfASetDistinct) {
  const char* set = R"({"type": "array", "uniqueItems": true})";
  EXPECT_TRUE(fits(set, "[`a\"`,`a\\`,`a,`,`a`,{a:1},{a:2}]"));
  EXPECT_FALSE(fits(set, "[`a\"`,`b`,`a\"`]"));
  EXPECT_FALSE(fits(set, "[{a:1,b:`]`},{b:`]`,`a`:1}]"));
  const char* choices = R"({"type": "array", "uniqueItems": true, "items": {"enum": ["a\nb", "a\nc"]}})";
  EXPECT_TRUE(fits(choices, "[`a\nb`,`a\nc`]"));
  const Grammar grammar = grammar_of(Json::parse(choices));
  const auto matcher = std::make_unique<Matcher>(grammar);
  ASSERT_TRUE(matcher->advance(with_quotes("[`a\nb`,`a\nc`")));
  EXPECT_FALSE(matcher->allows(",")) << "no item is left to follow it";
}

// The cases were judged by the jsonschema package.
TEST(BareKeys, AllowNoValueThatBreaksItsSchema) {
  std::ifstream cases(PLIMSOLL_TEST_DATA "/schema_cases.jsonl");
  size_t taken = 0;
  for (std::string line; std::getline(cases, line);) {
    const Json one = Json::parse(line);
    if (!compile(one["schema"]).ok()) continue;
    const Grammar grammar = grammar_of(one["schema"]);
    const auto allows = [&](const Json& text) {
      return takes(grammar, with_bare_keys(Json::parse(text.get<std::string>())).value_or(""));
    };
    for (const Json& text : one["invalid"]) EXPECT_FALSE(allows(text)) << one["schema"] << text;
    taken += std::ranges::count_if(one["valid"], allows);
  }
  EXPECT_GT(taken, 100);
}

TEST(Gemma4, ReasonsOnlyWhereThinkingIsOn) {
  Conversation conversation = with_tools();
  EXPECT_THAT(spelled(prepared(source(), conversation).request.prompt), EndsWith("thought\n<channel|>"));
  conversation.thinking = true;
  const std::string thought = "<|channel>thought\nHm.\n";
  const Parsed answered = reply(source(), conversation, thought + "<channel|>Four.");
  EXPECT_EQ(answered.reasoning + "|" + answered.answer, "Hm.|Four.");
  for (const char* close : {"<channel|>", ""}) {
    const std::string call = with_quotes("<|tool_call>call:find{code:`a`}<tool_call|><|im_end|>");
    const Parsed called = reply(source(), conversation, thought + close + call);
    EXPECT_EQ(called.reasoning + "|" + called.answer, "Hm.|");
    EXPECT_THAT(called.calls, ElementsAre(Pair("find", Json{{"code", "a"}})));
  }
  conversation.thinking_budget = 5;
  EXPECT_EQ(prepared(source(), conversation).request.reasoning_budget.value_or(ReasoningBudget()).close,
            tokens_of("\n<channel|>"));
}

TEST(Gemma4, NeverClosesACallThatIsCutInItsQuote) {
  const Parsed cut = reply(source(), with_tools(), with_quotes("<|tool_call>call:find{code:`rm a}") + "<|\"");
  EXPECT_THAT(cut.calls, IsEmpty());
  EXPECT_EQ(cut.cut_call, R"(find{"code": "rm a})");
}

TEST(Gemma4, KeepsItsTurnOpenAfterACallWithTextAndTypedTagsAsText) {
  Conversation conversation = with_tools();
  const Token quote = tokens_of(kQuoteToken)[0];
  const auto quotes_before = std::ranges::count(prepared(source(), conversation).request.prompt, quote);
  conversation.messages.push_back(
      {Role::kAssistant, "SAY", "Hm.", {{"1", "find", Json{{"code", kQuoteToken}}.dump()}}});
  conversation.messages.push_back({.role = Role::kTool, .content = std::string(kQuoteToken), .call_id = "1"});
  const std::vector<Token> prompt = prepared(source(), conversation).request.prompt;
  EXPECT_THAT(spelled(prompt),
              EndsWith(with_quotes("thought\nHm.\n\nSAY\n<channel|><|tool_call>call:find{code:```}<tool_call|>"
                                   "<|tool_response>response:find{value:```}<tool_response|>")));
  EXPECT_EQ(std::ranges::count(prompt, quote), quotes_before + 4);
}

TEST(Gemma4, HasAnAnswerInJsonBesideItsCalls) {
  Conversation conversation = with_tools();
  conversation.response_schema = R"({"required": ["a"], "properties": {"a": {}}})";
  conversation.tools = {{"free", "", R"({"properties": {"a": {}}})"}};
  EXPECT_EQ(reply(source(), conversation, R"({"a": ["b"]})").answer, R"({"a": ["b"]})");
  EXPECT_THAT(reply(source(), conversation, with_quotes("<|tool_call>call:free{a:[`b`]}")).calls,
              ElementsAre(Pair("free", Json::parse(R"({"a": ["b"]})"))));
}

TEST(Gemma4, RefusesABraceInAToolsName) {
  Conversation conversation = with_tools();
  conversation.tools[1].name = "find{all";
  const Result<ChatRequest> chat = prepare(source(), conversation);
  ASSERT_FALSE(chat.ok());
  EXPECT_THAT(chat.error().message, HasSubstr("rename find{all"));
}

}  // namespace
}  // namespace plimsoll
