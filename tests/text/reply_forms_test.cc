// Calls with the slips that models make, and what a caller may demand of a reply.
#include <random>

#include "text/chat_fixture.h"

namespace plimsoll {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;

constexpr const char* kEnd = "<|im_end|>";

std::string source_of(std::string_view name, const std::string& opening = "") {
  const std::vector<Dialect> all = dialects();
  return std::ranges::find(all, name, &Dialect::name)->source(opening);
}
std::string refusal(const std::string& source, const Conversation& conversation) {
  const Result<ChatRequest> chat = prepare(source, conversation);
  return chat.ok() ? "" : chat.error().message;
}
Conversation question() { return {.messages = {{Role::kUser, "Go."}}}; }
Conversation with_choice(ToolChoice choice) {
  Conversation conversation = with_tools();
  conversation.tool_choice = choice;
  return conversation;
}
auto is_one_call() { return ElementsAre(Pair("find", Json{{"code", "a"}})); }

TEST(Slips, LeaveACallACall) {
  const std::string xml = "<function=find>\n<parameter=code>\na\n</parameter>\n";
  const std::string json = R"({"name": "find", "arguments": {"code": "a"})";
  const std::string kimi = R"(<|tool_call_begin|>functions.find:12<|tool_call_argument_begin|>{"code": "a"})";
  const std::vector<std::pair<const char*, std::string>> slips = {
      {"QwenXml", xml + "</function>\n</tool_call>"},
      {"QwenXml", xml + "</function>"},
      {"QwenXml", "<tool_call>\n" + xml + "</tool_call>"},
      {"QwenXml", "<tool_call>\n" + xml},
      {"Zaya", xml + "</function>"},
      {"QwenJson", json + "}"},
      {"QwenJson", "<tool_call>\n" + json + "\n</tool_call>"},
      {"Glm", "<tool_call>find<arg_key>code</arg_key><arg_value>a</arg_value>"},
      {"KimiK2", kimi + "<|tool_call_end|>"},
      {"KimiK2", "<|tool_calls_section_begin|>" + kimi + "<|tool_calls_section_end|>"},
      {"DeepSeekV31", R"(<｜tool▁call▁begin｜>find<｜tool▁sep｜>{"code": "a"})"},
      {"DeepSeekV4",
       R"(<｜DSML｜invoke name="find"><｜DSML｜parameter name="code" string="true">a</｜DSML｜parameter>)"},
      {"MistralList", "[" + json + "}]"},
  };
  for (const auto& [dialect, text] : slips) {
    for (const ToolChoice choice : {ToolChoice::kAuto, ToolChoice::kRequired}) {
      const Parsed parsed = reply(source_of(dialect), with_choice(choice), text + kEnd);
      EXPECT_THAT(parsed.calls, is_one_call()) << text;
      EXPECT_EQ(parsed.answer, "") << text;
    }
  }
  EXPECT_THAT(reply(source_of("Glm"), with_tools(), std::string("<tool_call>find_all") + kEnd).calls,
              ElementsAre(Pair("find_all", Json::object())));
  const Parsed two = reply(source_of("QwenXml"), with_tools(), "See.\n" + xml + xml + kEnd);
  EXPECT_EQ(two.answer, "See.");
  EXPECT_EQ(two.calls.size(), 2);
  const Parsed cut = reply(source_of("QwenXml"), with_tools(), xml);
  EXPECT_EQ(cut.cut_call, R"(find{"code": "a")") << "more parameters might have followed";
}

TEST(Slips, AreHeldToTheSchema) {
  for (const char* rest : {"</function>", "<parameter=rank>\n0", "<parameter=code>\na<|im_end|>"}) {
    EXPECT_FALSE(reply(source_of("QwenXml"), with_tools(), std::string("<function=find>\n") + rest).allowed) << rest;
  }
}

TEST(Slips, AreNotSeenInOrdinaryText) {
  const std::vector<std::pair<const char*, std::string>> texts = {
      {"QwenXml", "#include <functional>, <function=lose> and <function=find_one>"},
      {"QwenXml", "<function=<function=fin"},
      {"QwenJson", R"({"name": "finder", "arguments": {}})"},
      {"QwenJson", R"({"name": "<your name>"})"},
      {"QwenJson", R"(Write {"name": "find", "arguments": {}}.)"},
      {"QwenJson", R"([THINK]Hm.[/THINK][TOOL_CALLS]find[ARGS]{"code": "a"})"},
      {"Mistral", R"(<tool_call>{"name": "find", "arguments": {"code": "a"}}</tool_call>)"},
  };
  for (const auto& [dialect, text] : texts) {
    const Parsed parsed = reply(source_of(dialect), with_tools(), text + kEnd);
    EXPECT_EQ(parsed.answer, text);
    EXPECT_THAT(parsed.calls, IsEmpty());
  }
  Conversation begun = with_tools();
  begun.answer_start = "Write";
  EXPECT_THAT(reply(source_of("QwenJson"), begun, R"( {"name": "find", "arguments": 1})").answer, EndsWith("1}"));
}

// Llama 3's calls could be ordinary text, so they count only at the start of an answer.
class OpenReasoning : public testing::TestWithParam<size_t> {
 protected:
  std::string call(const char* arguments) const { return written_turn(source_, "", {{"", "find", arguments}}); }

  std::string source_ = dialects()[GetParam()].source("<think>\n");
  std::string call_ = call(R"({"code": "a"})");
};
INSTANTIATE_TEST_SUITE_P(Calls, OpenReasoning, testing::Range<size_t>(0, dialects().size() - 1),
                         [](const auto& test) { return dialects()[test.param].name; });

TEST_P(OpenReasoning, MayEndInACall) {
  for (const ToolChoice choice : {ToolChoice::kAuto, ToolChoice::kRequired}) {
    ChatRequest chat = prepared(source_, with_choice(choice));
    const Parsed parsed = parse_reply(chat, tokens_of("Hm.\n\n" + call_ + kEnd));
    EXPECT_THAT(parsed.calls, is_one_call());
    EXPECT_EQ(parsed.reasoning + "|" + parsed.answer, "Hm.|");
    EXPECT_EQ(chat.parser.reasoning_tokens(), 5);
  }
  EXPECT_THAT(reply(source_, with_tools(), "Hm." + call_ + "\n</think>\n\n" + kEnd).calls, is_one_call());
}

TEST_P(OpenReasoning, KeepsADraftAsReasoning) {
  const std::string draft = "Try " + call(R"({"code": "draft"})");
  for (const std::string& thought : {draft, draft + " No."}) {
    const Parsed answered = reply(source_, with_tools(), thought + "</think>Yes." + kEnd);
    EXPECT_EQ(answered.reasoning + "|" + answered.answer, thought + "|Yes.");
    EXPECT_THAT(answered.calls, IsEmpty());
    EXPECT_THAT(reply(source_, with_tools(), thought + "</think>" + call_ + kEnd).calls, is_one_call());
  }
  const Parsed cut = reply(source_, with_tools(), draft);
  EXPECT_EQ(cut.reasoning, draft);
  EXPECT_THAT(cut.calls, IsEmpty());
  EXPECT_THAT(reply(source_, with_tools(), draft + " No. " + call_ + kEnd).calls, is_one_call());
}

TEST_P(OpenReasoning, CannotEndInACallThatBreaksItsSchema) {
  const std::string bad = call(R"({"code": "a", "rank": 0})");
  const Parsed parsed = reply(source_, with_tools(), bad);
  EXPECT_TRUE(parsed.allowed && !parsed.may_end);
  EXPECT_TRUE(reply(source_, with_tools(), "Hm.").may_end);
}

TEST(Reasoning, WithAnUnfinishedDraftLetsNoBadCallThrough) {
  const std::string start =
      "<tool_call>\n<function=find>\n<parameter=code>\ndraft</think><tool_call>\n<function=find>\n";
  const std::string end = std::string("\n</parameter>\n</function>") + kEnd;
  const std::string source = source_of("QwenXml", "<think>");
  EXPECT_THAT(reply(source, with_tools(), start + "<parameter=code>\na" + end).calls, is_one_call());
  EXPECT_THAT(reply(source, with_tools(), start + "<parameter=rank>\nx" + end).calls, IsEmpty());
}

// Pieces of calls in any order: the grammar picks what may come, and the parser must agree with it.
TEST(Slips, GiveOnlyCallsThatFitWhateverThePieces) {
  const std::vector<std::string> pieces = {
      "<tool_call>",        "\n",      "<function=", "find>\n",        "<function=find_all>", "<parameter=code>\n",
      "<parameter=rank>\n", "7",       "x",          "\n</parameter>", "</function>",         "</tool_call>",
      "</think>",           "<think>", "<"};
  std::mt19937 random(7);
  const ChatRequest fresh = prepared(source_of("QwenXml"), with_tools());
  size_t calls = 0;
  for (int round = 0; round < 300; ++round) {
    const auto matcher = std::make_unique<Matcher>(*fresh.request.grammar);
    std::string text = round % 2 == 0 ? "<think>" : " ";
    matcher->advance(text);
    for (size_t tries = 3 + random() % 60; tries > 0; --tries) {
      if (const std::string& piece = pieces[random() % pieces.size()]; matcher->advance(piece)) text += piece;
    }
    ChatRequest chat = fresh;
    const Parsed parsed = parse_reply(chat, tokens_of(matcher->allows_end() ? text + kEnd : text));
    for (const auto& [name, arguments] : parsed.calls) {
      EXPECT_TRUE(name == "find" ? arguments.contains("code") : arguments.empty()) << text;
    }
    calls += parsed.calls.size();
  }
  EXPECT_GT(calls, 100);
}

TEST(Reasoning, TakesMistralsMarkersAndThenNoOthers) {
  const std::string source = std::string("{% if false %}[THINK]{% endif %}") + kPlainTemplate;
  const Parsed parsed = reply(source, question(), "[THINK]Hm.[/THINK]Four.");
  EXPECT_EQ(parsed.reasoning + "|" + parsed.answer, "Hm.|Four.");
  EXPECT_EQ(reply(source, with_tools(), "<think>Hm.</think>").answer, "<think>Hm.</think>");
}

TEST(Reasoning, HasABudgetThatACallEnds) {
  Conversation conversation = with_tools();
  EXPECT_FALSE(prepared(source_of("QwenXml"), conversation).request.reasoning_budget);
  conversation.thinking_budget = 5;
  const auto budget = [&](const std::string& source) {
    return prepared(source, conversation).request.reasoning_budget.value_or(ReasoningBudget{.tokens = 99});
  };
  EXPECT_EQ(budget(source_of("QwenXml")).open, "<think>");
  const ReasoningBudget open = budget(source_of("QwenJson", "<think>\n"));
  EXPECT_EQ(open.tokens, 5);
  EXPECT_EQ(open.open, "");
  EXPECT_EQ(open.close, tokens_of("\n</think>\n\n"));
  EXPECT_THAT(open.ends, testing::AllOf(Contains("</think>"), Contains("<tool_call>\n{")));
  EXPECT_EQ(budget(kPlainTemplate).tokens, 99);
  conversation.thinking = false;
  EXPECT_EQ(budget(source_of("QwenXml")).tokens, 0) << "for a template that has no switch";
}

TEST(Tools, TakeGranitesFormThoughItsTemplateShowsNoCalls) {
  const auto source = [](const std::string& shown) {
    return "{% if tools %}Write <|tool_call|> for {{ tools | tojson }}{% endif %}{% for m in messages if " + shown +
           " %}{{ m.role + ' ' + m.content }}<|im_end|>{% endfor %}";
  };
  const std::string list = R"([{"name": "find", "arguments": {"code": "a"}})";
  Conversation conversation = with_tools();
  for (const char* open : {"<|tool_call|>", "<tool_call>"}) {
    EXPECT_THAT(reply(source("true"), conversation, open + list + "]" + kEnd).calls, is_one_call());
  }
  conversation.messages.push_back(
      {Role::kAssistant, "SAY", "", {{"1", "find", R"({"code": "a"})"}, {"2", "<|tool_call|>", ""}}});
  conversation.messages.push_back({.role = Role::kTool, .content = "RESULT", .call_id = "1"});
  const std::vector<Token> prompt = prepared(source("true"), conversation).request.prompt;
  EXPECT_THAT(spelled(prompt), HasSubstr("SAY<|im_end|>assistant <|tool_call|>" + list +
                                         R"(, {"name": "<|tool_call|>", "arguments": {}}]<|im_end|>tool RESULT)"));
  EXPECT_EQ(std::ranges::count(prompt, tokens_of("<|tool_call|>")[0]), 2) << "a typed tag stays text";
  EXPECT_THAT(spelled(prepared(source("m.role != 'tool'"), conversation).request.prompt),
              HasSubstr("tool_response RESULT"));
}

TEST(Tools, ThatAreNotCallableAreOnlyDescribed) {
  Conversation conversation = with_tools();
  conversation.tools[1].callable = false;
  const std::string source = source_of("Mistral");
  EXPECT_EQ(prepared(source, conversation).request.prompt, prepared(source, with_tools()).request.prompt);
  EXPECT_FALSE(reply(source, conversation, "[TOOL_CALLS]find_all").allowed);
  EXPECT_THAT(reply(source, conversation, R"([TOOL_CALLS]find[ARGS]{"code": "a"})").calls, is_one_call());
  conversation.tools[0].callable = false;
  EXPECT_FALSE(reply(source, conversation, "[TOOL_CALLS]").allowed);
  conversation.tool_choice = ToolChoice::kRequired;
  EXPECT_THAT(refusal(source, conversation), HasSubstr("no tools that may be called"));
}

TEST(Tools, ThatAreStrictAreEnforcedOrRefused) {
  for (const char* schema : {R"({"properties": {"k": {"$ref": "other.json"}}})", R"({"type": "string"})"}) {
    Conversation conversation = question();
    conversation.tools = {{"odd", "", schema}};
    EXPECT_EQ(refusal(source_of("QwenJson"), conversation), "");
    conversation.tools[0].strict = true;
    EXPECT_THAT(refusal(source_of("QwenJson"), conversation), HasSubstr("odd is strict")) << schema;
  }
}

TEST(Tools, KeepFreeKeysAndOddOnesAndHoldStringsToPatterns) {
  Conversation conversation = question();
  conversation.tools = {{"run", "", R"({"properties": {"inputs": {"type": "object", "properties": {}},
      "dry run\\": {"type": "boolean"}, "id": {"type": "string", "pattern": "^[a-c]+$"}}})"}};
  const Json arguments = {{"inputs", {{"env", "staging"}}}, {"dry run\\", true}, {"id", "abc"}};
  for (const Dialect& dialect : dialects()) {
    const auto read = [&](const Json& given) {
      return reply(dialect.source(), conversation, written_turn(dialect.source(), "", {{"", "run", given.dump()}}));
    };
    EXPECT_THAT(read(arguments).calls, ElementsAre(Pair("run", arguments))) << dialect.name;
    EXPECT_FALSE(read({{"id", "abd"}}).allowed) << dialect.name;
  }
}

TEST(Answer, IsOneOfItsChoicesAfterTheReasoning) {
  Conversation conversation = with_tools();
  conversation.response_choices = {"yes", "yes, sir", " no"};
  const std::string source = source_of("Mistral");
  for (const std::string& choice : conversation.response_choices) {
    EXPECT_EQ(reply(source, conversation, choice + kEnd).answer, choice);
    EXPECT_EQ(reply(source, conversation, "<think>Hm.</think>\n\n" + choice + kEnd).answer, choice);
  }
  EXPECT_FALSE(reply(source, conversation, "yes,").may_end);
  EXPECT_FALSE(reply(source, conversation, "no").allowed);
  EXPECT_THAT(reply(source, conversation, R"([TOOL_CALLS]find[ARGS]{"code": "a"})").calls, is_one_call());
  conversation.response_pattern = "a";
  EXPECT_THAT(refusal(source, conversation), HasSubstr("only one"));
}

TEST(Answer, FitsItsPatternWhateverThatBeginsWith) {
  Conversation conversation = question();
  const std::string source = source_of("QwenJson");
  conversation.response_pattern = "\\n[0-9]{2}";
  EXPECT_EQ(reply(source, conversation, std::string("<think>Hm.</think>\n42") + kEnd).answer, "\n42");
  EXPECT_FALSE(reply(source, conversation, "\n4").may_end);
  conversation.response_pattern = "[ -~]{1,20}";
  EXPECT_THAT(spelled(prepared(source, conversation).request.prompt), EndsWith("</think>\n\n"));
  EXPECT_EQ(reply(source, conversation, std::string("<think>") + kEnd).answer, "<think>");
  conversation.tools = with_tools().tools;
  EXPECT_THAT(refusal(source, conversation), HasSubstr("could begin as a tool call"));
}

TEST(Answer, HasAGrammarOfItsOwnForPlainText) {
  const auto grammar = make_answer_grammar(byte_tokenizer(), {.response_pattern = "ab+"});
  ASSERT_TRUE(grammar.ok());
  const auto matcher = std::make_unique<Matcher>(**grammar);
  EXPECT_FALSE(matcher->allows(Token{'b'}));
  EXPECT_TRUE(matcher->advance("abb") && matcher->allows(kEndOfTurn));
}

TEST(Answer, Takes256StopStrings) {
  Conversation conversation = question();
  for (int i = 0; i < 256; ++i) conversation.stop.push_back("#" + std::to_string(i) + ";");
  EXPECT_EQ(reply(source_of("QwenJson"), conversation, "<think>#7;</think>One#255;two").answer, "One");
  conversation.stop.emplace_back("more");
  EXPECT_THAT(refusal(source_of("QwenJson"), conversation), HasSubstr("256 stop strings"));
}

}  // namespace
}  // namespace plimsoll
