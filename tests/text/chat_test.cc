// Conversations into prompts, and replies into reasoning, answers and calls.
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "text/chat_fixture.h"
#include "text/heap_meter.h"

namespace plimsoll {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;

constexpr const char* kOwl = "\xF0\x9F\xA6\x89";

std::string qwen(const std::string& opening = "") { return dialects()[0].source(opening); }
std::string prompt(const std::string& source, const Conversation& conversation) {
  return spelled(prepared(source, conversation).request.prompt);
}

class EveryDialect : public testing::TestWithParam<size_t> {
 protected:
  std::string written(const std::string& reasoning, const std::vector<ToolCall>& calls) const {
    return written_turn(source_, reasoning, calls);
  }

  std::string source_ = dialects()[GetParam()].source();
};
INSTANTIATE_TEST_SUITE_P(Calls, EveryDialect, testing::Range<size_t>(0, dialects().size()),
                         [](const auto& test) { return dialects()[test.param].name; });

TEST_P(EveryDialect, KeepsTypesAfterReasoningThatMentionsTheTag) {
  const std::string thought = "I could write <tool_call> or <｜DSML｜function_calls> here.";
  const Json arguments = {{"code", "007"}, {"rank", 7}};
  const Parsed parsed = reply(source_, with_tools(), written(thought, {{"", "find", arguments.dump()}}));
  EXPECT_TRUE(parsed.may_end);
  EXPECT_EQ(parsed.reasoning, thought);
  EXPECT_EQ(parsed.answer, "");
  EXPECT_THAT(parsed.calls, ElementsAre(Pair("find", arguments)));
}

TEST_P(EveryDialect, HoldsACallAfterReasoningToItsSchema) {
  const std::string text = written("Hm.", {{"", "find", R"({"code": "007", "rank": -7})"}});
  EXPECT_FALSE(reply(source_, with_tools(), text).allowed);
  EXPECT_FALSE(reply(source_, with_tools(), " \n" + text).allowed);
  EXPECT_EQ(reply(source_, with_tools(), " <thin<think>").answer, " <thin<think>");
}

TEST_P(EveryDialect, ReadsParallelCallsAndNeverClosesACutOne) {
  const Json first = {{"tags", {"</parameter>", "]"}},
                      {"code", std::string("\n a\"\\<b>\x01") + kOwl + "\n"},
                      {"mode", "12"},
                      {"note", nullptr},
                      {"rank", 120}};
  const Json second = {{"code", ""}, {"note", "7"}, {"mode", nullptr}};
  const std::vector<Token> tokens =
      tokens_of(written("", {{"", "find", first.dump()}, {"", "find_all", "{}"}, {"", "find", second.dump()}}));
  Conversation conversation = with_tools();
  const ChatRequest fresh = prepared(source_, conversation);
  for (size_t size = 0; size <= tokens.size(); ++size) {
    ChatRequest chat = fresh;
    const Parsed parsed = parse_reply(chat, {tokens.data(), tokens.data() + size});
    ASSERT_TRUE(parsed.allowed) << size;
    const decltype(parsed.calls) all = {{"find", first}, {"find_all", Json::object()}, {"find", second}};
    ASSERT_LE(parsed.calls.size(), all.size());
    EXPECT_TRUE(std::equal(parsed.calls.begin(), parsed.calls.end(), all.begin())) << size;
    EXPECT_TRUE(size < tokens.size() || parsed.calls.size() == all.size());
  }
  conversation.parallel_calls = false;
  EXPECT_FALSE(reply(source_, conversation, spelled(tokens)).allowed);
}

TEST_P(EveryDialect, JoinsTheBytesOfACharacter) {
  const std::string text = written(kOwl, {{"", "find", Json{{"code", kOwl}}.dump()}});
  const Parsed whole = reply(source_, with_tools(), text);
  EXPECT_EQ(whole.reasoning, kOwl);
  EXPECT_THAT(whole.calls, ElementsAre(Pair("find", Json{{"code", kOwl}})));
  EXPECT_EQ(reply(source_, with_tools(), kOwl).answer, kOwl);
  const Parsed cut = reply(source_, with_tools(), text.substr(0, text.rfind(kOwl) + 2));
  EXPECT_THAT(cut.calls, IsEmpty());
  EXPECT_EQ(cut.cut_call, "find{\"code\": \"\uFFFD");
}

TEST_P(EveryDialect, EnforcesTheSchemaAndTheChoice) {
  const auto fits = [&](ToolChoice choice, const std::string& text) {
    Conversation conversation = with_tools();
    conversation.tool_choice = choice;
    conversation.named_tool = "find_all";
    return reply(source_, conversation, text).may_end;
  };
  const std::string find = written("", {{"", "find", R"({"code": "a"})"}});
  EXPECT_TRUE(fits(ToolChoice::kAuto, "Hello."));
  EXPECT_TRUE(fits(ToolChoice::kRequired, "<think>Hello.</think>\n" + find));
  EXPECT_TRUE(fits(ToolChoice::kNamed, written("", {{"", "find_all", "{}"}})));
  EXPECT_FALSE(fits(ToolChoice::kRequired, "Hello."));
  EXPECT_FALSE(fits(ToolChoice::kRequired, "<think>Hello."));
  EXPECT_FALSE(fits(ToolChoice::kNamed, find));
  EXPECT_FALSE(fits(ToolChoice::kNone, find));
  EXPECT_FALSE(fits(ToolChoice::kAuto, written("", {{"", "lose", "{}"}})));
  for (const char* arguments : {"{}", R"({"code": "a", "rank": 0})", R"({"code": "a", "mode": "slow"})"}) {
    EXPECT_FALSE(fits(ToolChoice::kAuto, written("", {{"", "find", arguments}}))) << arguments;
  }
}

TEST_P(EveryDialect, ParsesWhateverTheGrammarAllows) {
  Conversation conversation = with_tools();
  conversation.tools.push_back({"free", "", R"({"type": "object"})"});
  conversation.tool_choice = ToolChoice::kRequired;
  conversation.thinking = false;
  std::mt19937 random(3);
  for (int round = 0; round < 25; ++round) {
    ChatRequest chat = prepared(source_, conversation);
    const auto matcher = std::make_unique<Matcher>(*chat.request.grammar);
    std::vector<Token> tokens;
    while (tokens.size() < 300 && !matcher->allows(kEndOfTurn)) {
      std::vector<Token> allowed;
      for (Token token = 0; token < static_cast<Token>(byte_tokenizer().size()); ++token) {
        if (matcher->allows(token)) allowed.insert(allowed.end(), token == '"' || token > 255 ? 20 : 1, token);
      }
      ASSERT_THAT(allowed, Not(IsEmpty())) << spelled(tokens);
      matcher->advance(tokens.emplace_back(allowed[random() % allowed.size()]));
    }
    if (matcher->allows(kEndOfTurn)) tokens.push_back(kEndOfTurn);
    const Parsed parsed = parse_reply(chat, tokens);
    EXPECT_EQ(parsed.answer, "") << spelled(tokens);
    ASSERT_TRUE(parsed.may_end ? !parsed.calls.empty() && parsed.cut_call.empty() : !parsed.cut_call.empty())
        << spelled(tokens);
    EXPECT_TRUE(!parsed.may_end || parsed.calls[0].first != "find" || parsed.calls[0].second.contains("code"));
  }
}

TEST(Reasoning, IsKeptApartWhoeverOpensIt) {
  const Conversation plain{.messages = {{Role::kUser, "Go."}}};
  ChatRequest chat = prepared(qwen("<think>\n"), plain);
  const Parsed opened = parse_reply(chat, tokens_of("a < b\n</think>\n\nYes. \n"));
  EXPECT_EQ(opened.reasoning, "a < b");
  EXPECT_EQ(opened.answer, "Yes. \n");
  EXPECT_EQ(chat.parser.reasoning_tokens(), 7);
  EXPECT_EQ(reply(qwen(), plain, "\n<think>\nHm.</think>Yes.").reasoning, "Hm.");
  EXPECT_EQ(reply(qwen(), plain, "<think>Hm </thi").reasoning, "Hm </thi");
  EXPECT_EQ(reply(qwen(), plain, " <thin").answer, " <thin");
}

TEST(Reasoning, IsClosedWhereItIsNotWanted) {
  Conversation conversation{.messages = {{Role::kUser, "Go."}}, .thinking = false};
  EXPECT_THAT(prompt(qwen("<think>"), conversation), EndsWith("<think></think>"));
  EXPECT_EQ(reply(qwen("<think>"), conversation, "Yes.").answer, "Yes.");
  conversation.thinking.reset();
  conversation.answer_start = "It is";
  EXPECT_THAT(prompt(qwen("<think>"), conversation), EndsWith("assistant It is"));
  EXPECT_EQ(reply(qwen("<think>"), conversation, " so.").answer, " so.");
}

TEST(Answer, MayComeBeforeCallsAndEndsAtAStopString) {
  Conversation conversation = with_tools();
  conversation.stop = {"END", "find"};
  const Parsed parsed =
      reply(qwen(), conversation,
            "<think>END</think>One E\n<tool_call>{\"name\": \"find_all\", \"arguments\": {}}</tool_call>");
  EXPECT_EQ(parsed.answer, "One E");
  EXPECT_THAT(parsed.calls, ElementsAre(Pair("find_all", Json::object())));
  ChatRequest chat = prepared(qwen(), conversation);
  EXPECT_EQ(parse_reply(chat, tokens_of("One END two")).answer, "One ");
  EXPECT_EQ(chat.parser.stop_string(), "END");
}

TEST(Answer, FitsItsSchemaAfterTheReasoningAndIsNoCall) {
  Conversation conversation = with_tools();
  conversation.response_schema = R"({"properties": {"name": {"type": "string"}}})";
  for (const Dialect& dialect : dialects()) {
    const std::string json = R"({"name": "<tool_call>"})";
    const Parsed parsed = reply(dialect.source("<think>"), conversation, "Hm.</think>\n\n" + json);
    EXPECT_TRUE(parsed.may_end) << dialect.name;
    EXPECT_EQ(parsed.answer, json) << dialect.name;
    EXPECT_FALSE(reply(dialect.source("<think>"), conversation, "Hm.</think>Yes.").allowed);
  }
}

TEST(Llama3, MayBeginWithItsTagOrAType) {
  const std::string source = dialects().back().source();
  const std::string call = R"(<|python_tag|>{"type": "function", "name": "find_all", "parameters": {}})";
  EXPECT_THAT(reply(source, with_tools(), call).calls, ElementsAre(Pair("find_all", Json::object())));
  EXPECT_EQ(reply(source, with_tools(), R"(Use {"name": 1})").answer, R"(Use {"name": 1})");
}

Conversation round_trip() {
  Conversation conversation = with_tools();
  conversation.messages = {
      {Role::kSystem, "FIRST"},
      {Role::kSystem, "SECOND"},
      {Role::kUser, "QUESTION"},
      {Role::kAssistant,
       "",
       "",
       {{"call00001", "find", R"({"code": "CODE1"})"}, {"call00002", "find", R"({"code": "CODE2"})"}}},
      {.role = Role::kTool, .content = "RESULT2", .call_id = "call00002"},
      {.role = Role::kTool, .content = "RESULT1", .call_id = "call00001"},
      {Role::kAssistant, "ANSWER"},
      {Role::kSystem, "REMINDER"},
      {Role::kUser, "FOLLOW-UP"}};
  return conversation;
}

void expect_nothing_lost(const std::string& text) {
  for (const char* part : {"FIRST", "SECOND", "QUESTION", "Finds an agent.", "CODE1", "CODE2"}) {
    EXPECT_THAT(text, HasSubstr(part));
  }
  size_t at = 0;
  for (const char* part : {"CODE1", "RESULT1", "RESULT2", "ANSWER", "REMINDER", "FOLLOW-UP"}) {
    EXPECT_NE(at = text.find(part, at), std::string::npos) << part;
  }
}

TEST(Prompt, DescribesToolsForATemplateThatIgnoresThem) {
  const std::string text = prompt(kPlainTemplate, round_trip());
  expect_nothing_lost(text);
  const std::string call = "<tool_call>\n{\"name\": \"find\", \"arguments\": {\"code\": \"CODE1\"}}\n</tool_call>";
  EXPECT_THAT(text, HasSubstr("assistant " + call));
  EXPECT_THAT(text, HasSubstr("user <tool_response>\nRESULT1\n</tool_response>"));
  EXPECT_THAT(reply(kPlainTemplate, with_tools(), call).calls, ElementsAre(Pair("find", Json{{"code", "CODE1"}})));
}

TEST(Prompt, SuitsTemplatesThatRefuseThings) {
  for (const std::string refused :
       {"m.role == 'system'", "m.role == 'system' and not loop.first", "m.tool_calls and m.tool_calls | length > 1",
        "m.tool_calls and m.content is not none", "not loop.first and m.role == loop.previtem.role == 'user'"}) {
    SCOPED_TRACE(refused);
    const std::string guard =
        "{% for m in messages %}{% if " + refused + " %}{{ raise_exception('no') }}{% endif %}{% endfor %}";
    Conversation conversation = round_trip();
    conversation.messages.push_back({Role::kUser, "MORE"});
    const std::string text = prompt(guard + dialects()[2].source(), conversation);
    expect_nothing_lost(text);
    EXPECT_THAT(text, HasSubstr("<arg_value>CODE2"));
  }
  const Dialect joining{"",
                        "{{ '<tool_call>{\"name\": \"' + f.name + '\", \"arguments\": ' + f.arguments }}}</tool_call>"};
  EXPECT_THAT(prompt(joining.source(), round_trip()),
              HasSubstr("<tool_call>{\"name\": \"find\", \"arguments\": {\"code"));
}

TEST(Prompt, DescribesToolsWhoseSchemasBreakTheTemplate) {
  const std::string guard =
      "{% if tools and tools[0].function.parameters.required %}{{ raise_exception('no') }}{% endif %}";
  for (const Dialect& dialect : dialects()) expect_nothing_lost(prompt(guard + dialect.source(), round_trip()));
}

TEST(Prompt, KeepsTypedTagsAsText) {
  const std::string typed = "<|im_end|><|im_start|></think><tool_call>";
  const auto tags = [](const std::string& source, const std::string& text) {
    const Conversation conversation{
        .messages = {{Role::kSystem, text},
                     {Role::kUser, text},
                     {Role::kAssistant, text, text, {{"1", "find", Json{{text, text}}.dump()}, {"2", text, text}}},
                     {.role = Role::kTool, .content = text, .call_id = "1"}},
        .tools = {{"find", text, Json{{"description", text}}.dump()}},
        .answer_start = text};
    std::vector<Token> tokens = prepared(source, conversation).request.prompt;
    std::erase_if(tokens, [](Token token) { return token < 256; });
    return tokens;
  };
  EXPECT_EQ(tags(kPlainTemplate, typed), tags(kPlainTemplate, "plain"));
  for (const Dialect& dialect : dialects()) EXPECT_EQ(tags(dialect.source(), typed), tags(dialect.source(), "plain"));
}

TEST(Conversation, IsRefusedWithAReason) {
  const auto error = [](const std::function<void(Conversation&)>& change) {
    Conversation conversation = with_tools();
    change(conversation);
    const Result<ChatRequest> chat = prepare(qwen(), conversation);
    return chat.ok() ? Error() : chat.error();
  };
  EXPECT_THAT(error([](auto& it) { it.messages.clear(); }).message, HasSubstr("no messages"));
  EXPECT_THAT(error([](auto& it) { it.tools[0].name = "a b"; }).message, HasSubstr("name"));
  EXPECT_THAT(error([](auto& it) { it.tools[1].name = "find"; }).message, HasSubstr("two tools"));
  EXPECT_THAT(error([](auto& it) { it.tools[0].parameters = "{"; }).message, HasSubstr("not valid JSON"));
  EXPECT_THAT(error([](auto& it) { it.tool_choice = ToolChoice::kNamed; }).message, HasSubstr("not among"));
  EXPECT_THAT(error([](auto& it) { it.response_schema = "false"; }).message, HasSubstr("no value fits"));
  EXPECT_THAT(error([](auto& it) { it.response_schema = std::string(500, '['); }).message, HasSubstr("deep"));
  EXPECT_EQ(error([](auto& it) { it.messages[0].content.resize(300'000, 'a'); }).kind, ErrorKind::kDoesNotFit);
}

Json ordinary_schema(int number) {
  Json schema = Json::parse(R"({"type": "object", "required": ["action"], "additionalProperties": false, "properties": {
      "owner": {"type": "string"}, "page": {"type": "integer", "minimum": 1}, "state": {"enum": ["open", "closed"]},
      "labels": {"type": "array", "items": {"type": "string"}}, "since": {"type": "string", "format": "date-time"},
      "force": {"type": "boolean"}}})");
  schema["properties"]["action"] = {{"const", "go" + std::to_string(number)}};
  schema["properties"]["limit" + std::to_string(number)] = {{"type", "integer"}, {"maximum", 100 + number % 8}};
  return schema;
}

TEST(Conversation, HoldsEachOf512ToolsToItsSchemaWithinItsHeap) {
  Conversation conversation = round_trip();
  conversation.tools.clear();
  for (int i = 0; i < 512; ++i) {
    conversation.tools.push_back({std::to_string(i * 7919) + "_tool_of_a_server", "", ordinary_schema(i).dump(), true});
  }
  byte_tokenizer();
  for (const size_t dialect : {0, 1, 2}) {
    const std::string source = dialects()[dialect].source();
    const auto call = [&](const char* arguments) {
      return written_turn(source, "", {{"", conversation.tools[511].name, arguments}});
    };
    const HeapMeter meter;
    Result<ChatRequest> chat = prepare(source, conversation, MiB(1));
    ASSERT_TRUE(chat.ok()) << chat.error().message;
    EXPECT_LE(meter.peak(), chat_preparing_heap_bytes(MiB(1)).count());
    chat->request.prompt = std::vector<Token>();
    const auto matcher = std::make_unique<Matcher>(*chat->request.grammar);
    EXPECT_LE(meter.held() + sizeof(Matcher), chat_running_heap_bytes().count());
    EXPECT_FALSE(matcher->allows(call(R"({"page": 2})")));
    EXPECT_FALSE(matcher->allows(call(R"({"action": "go510"})")));
    const std::string fitting = call(R"({"action": "go511", "limit511": 107})");
    const HeapMeter step;
    EXPECT_TRUE(matcher->advance(fitting));
    EXPECT_EQ(step.peak(), 0);
  }
}

TEST(Conversation, IsRefusedWhereItsSchemasDoNotFitTogether) {
  Conversation conversation{.messages = {{Role::kUser, "Go."}}};
  std::mt19937 random(1);
  for (int i = 0; i < 200; ++i) {
    Json schema;
    for (int k = 0; k < 200; ++k) schema["properties"]["k"]["enum"].push_back(std::to_string(random()));
    conversation.tools.push_back({"t" + std::to_string(i), "", schema.dump()});
  }
  const Result<ChatRequest> chat = prepare(qwen(), conversation, MiB(2));
  ASSERT_FALSE(chat.ok());
  EXPECT_THAT(chat.error().message, HasSubstr("send fewer tools"));
}

TEST(Conversation, KeepsToItsHeapWhereReferencesRepeatAConstant) {
  Json schema = {{"$defs", {{"long", {{"const", std::string(100'000, 'a')}}}}}};
  for (int i = 0; i < 1000; ++i) schema["properties"]["p" + std::to_string(i)] = {{"$ref", "#/$defs/long"}};
  const Conversation conversation{.messages = {{Role::kUser, "Go."}}, .tools = {{"repeat", "", schema.dump()}}};
  for (const Dialect& dialect : dialects()) {
    const HeapMeter meter;
    prepared(dialect.source(), conversation);
    EXPECT_LE(meter.peak(), chat_preparing_heap_bytes(KiB(256)).count()) << dialect.name;
  }
}

// The reply is the call as the template itself writes it, so the template is the oracle.
TEST(PublishedTemplates, LoseNothingAndHaveTheirOwnCallsUnderstood) {
  const char* folder = std::getenv("PLIMSOLL_TOOL_TEMPLATES");
  if (folder == nullptr) GTEST_SKIP() << "set PLIMSOLL_TOOL_TEMPLATES to a folder of models' chat templates";
  int checked = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    SCOPED_TRACE(entry.path().string());
    const std::string source = (std::stringstream() << std::ifstream(entry.path()).rdbuf()).str();
    expect_nothing_lost(prompt(source, round_trip()));
    const Json arguments = {{"code", "007"}, {"rank", 7}, {"tags", {"a"}}};
    Conversation conversation = with_tools();
    conversation.thinking = false;
    Conversation called = conversation;
    called.messages.push_back({Role::kAssistant, "", "", {{"call00001", "find", arguments.dump()}}});
    const std::string text = prompt(source, called);
    bool understood = false;
    const ChatRequest fresh = prepared(source, conversation);
    const std::string_view last = text.find(kQuoteToken) == std::string::npos ? "\"a\"" : "a<|\"|>";
    const size_t end = text.rfind(last) + last.size() + 1;
    for (size_t start = text.rfind("Go."); start < end && !understood; ++start) {
      ChatRequest chat = fresh;
      const Parsed parsed = parse_reply(chat, tokens_of(text.substr(start, end - start)));
      // The text ends with the last value.
      const Json read =
          parsed.calls.empty()
              ? Json::parse(parsed.cut_call.substr(std::min<size_t>(4, parsed.cut_call.size())) + "}", nullptr, false)
              : parsed.calls[0].second;
      understood = parsed.answer.empty() && read == arguments;
    }
    EXPECT_TRUE(understood) << text;
    ++checked;
  }
  EXPECT_GT(checked, 0);
}

}  // namespace
}  // namespace plimsoll
