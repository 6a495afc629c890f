// gpt-oss's format, and the boundaries that a stateful model wants.
#include <fstream>
#include <random>
#include <sstream>

#include "text/chat_fixture.h"

namespace plimsoll {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pair;

// PLIMSOLL_CHANNELS_TEMPLATE may name the model's own.
std::string channels() {
  const char* own = std::getenv("PLIMSOLL_CHANNELS_TEMPLATE");
  std::ifstream file(own != nullptr ? own : PLIMSOLL_TEST_DATA "/templates/channels.jinja");
  return (std::stringstream() << file.rdbuf()).str();
}

std::string thought(const std::string& text) {
  return "<|channel|>analysis<|message|>" + text + "<|end|><|start|>assistant";
}
std::string answer(const std::string& text) { return "<|channel|>final<|message|>" + text; }
std::string call(const std::string& name, const std::string& arguments) {
  return "<|channel|>commentary to=functions." + name + " <|constrain|>json<|message|>" + arguments;
}
std::string prompt(const Conversation& conversation) {
  return spelled(prepared(channels(), conversation).request.prompt);
}
Conversation question() { return {.messages = {{Role::kUser, "Go."}}}; }

TEST(Channels, KeepReasoningApartAtAnyCut) {
  const std::string reasoning = "a <| b \xF0\x9F\xA6\x89 <think> to=functions.find";
  const std::vector<Token> tokens = tokens_of(thought(reasoning) + answer("Yes, </think> <|en"));
  for (size_t size = 0; size <= tokens.size(); ++size) {
    ChatRequest chat = prepared(channels(), question());
    const Parsed parsed = parse_reply(chat, {tokens.data(), tokens.data() + size});
    ASSERT_TRUE(parsed.allowed);
    EXPECT_THAT(parsed.reasoning + parsed.answer, Not(testing::ContainsRegex("analysis|assistant|final|message")));
    if (size < tokens.size()) continue;
    EXPECT_TRUE(parsed.may_end);
    EXPECT_EQ(parsed.reasoning, reasoning);
    EXPECT_EQ(parsed.answer, "Yes, </think> <|en");
    EXPECT_EQ(chat.parser.reasoning_tokens(), reasoning.size() + 2);
  }
}

TEST(Channels, AreReadWithoutTheirGrammarToo) {
  ChatRequest chat = prepared(channels(), question());
  chat.request.grammar.reset();
  const Parsed parsed = parse_reply(chat, tokens_of(thought("A") + thought("B") + call("find", "{}")));
  EXPECT_EQ(parsed.reasoning + "|" + parsed.answer, "AB{}|");
}

TEST(Channels, EndAtAReturnOrACallButNotAtTheEndOfAMessage) {
  EXPECT_TRUE(byte_tokenizer().ends_reply(tokens_of("<|return|>")[0]));
  EXPECT_TRUE(byte_tokenizer().ends_reply(tokens_of("<|call|>")[0]));
  EXPECT_FALSE(byte_tokenizer().ends_reply(tokens_of("<|end|>")[0]));
}

TEST(Channels, ReadACallWhereverItsRecipientStands) {
  const Json arguments = {{"code", "007 <|end|>"}, {"rank", 7}};
  for (const char* header :
       {"<|channel|>commentary to=functions.find <|constrain|>json", "<|channel|>commentary to=functions.find",
        "<|channel|>analysis to=functions.find json", " to=functions.find<|channel|>commentary json"}) {
    const Parsed parsed = reply(channels(), with_tools(), thought("Hm.") + header + "<|message|>" + arguments.dump());
    EXPECT_TRUE(parsed.may_end) << header;
    EXPECT_EQ(parsed.reasoning + "|" + parsed.answer, "Hm.|");
    EXPECT_THAT(parsed.calls, ElementsAre(Pair("find", arguments)));
  }
}

TEST(Channels, ShowAPreambleAsTheAnswerUpToAStopString) {
  const std::string preamble = "<|channel|>commentary<|message|>One E<|end|><|start|>assistant";
  Conversation conversation = with_tools();
  conversation.stop = {"END"};
  const Parsed parsed = reply(channels(), conversation, thought("END") + preamble + call("find_all", "{}"));
  EXPECT_EQ(parsed.answer, "One E");
  EXPECT_THAT(parsed.calls, ElementsAre(Pair("find_all", Json::object())));
  EXPECT_EQ(reply(channels(), conversation, preamble + answer("Two END three")).answer, "One E\n\nTwo ");
}

TEST(Channels, EnforceTheChoiceAndTheSchemas) {
  Conversation conversation = with_tools();
  conversation.named_tool = "find_all";
  const auto fits = [&](ToolChoice choice, const std::string& text) {
    conversation.tool_choice = choice;
    return reply(channels(), conversation, text).may_end;
  };
  const std::string find = call("find", R"({"code": "a"})");
  EXPECT_TRUE(fits(ToolChoice::kAuto, answer("Hello.")));
  EXPECT_TRUE(fits(ToolChoice::kRequired, thought("Hm.") + find));
  EXPECT_TRUE(fits(ToolChoice::kNamed, call("find_all", "{}")));
  EXPECT_FALSE(fits(ToolChoice::kRequired, answer("Hello.")));
  EXPECT_FALSE(fits(ToolChoice::kRequired, "<|channel|>analysis<|message|>Hm."));
  EXPECT_FALSE(fits(ToolChoice::kNamed, find));
  EXPECT_FALSE(fits(ToolChoice::kNone, find));
  EXPECT_FALSE(fits(ToolChoice::kAuto, call("lose", "{}")));
  EXPECT_FALSE(fits(ToolChoice::kAuto, call("find", R"({"code": 7})")));

  conversation.response_schema = R"({"type": "array", "items": {"type": "string"}})";
  EXPECT_TRUE(fits(ToolChoice::kAuto, find));
  EXPECT_FALSE(fits(ToolChoice::kAuto, answer("Hello.")));
  const std::string json = thought("Hm.") + R"(<|channel|>final <|constrain|>json<|message|> ["<|end|>"])";
  EXPECT_TRUE(fits(ToolChoice::kNone, json));
  EXPECT_EQ(reply(channels(), conversation, json).answer, R"(["<|end|>"])");
}

TEST(Channels, LeaveOutReasoningThatIsNotWanted) {
  Conversation conversation = question();
  conversation.effort = "high";
  EXPECT_THAT(prompt(conversation), HasSubstr("Reasoning: high"));
  conversation.thinking = false;
  EXPECT_FALSE(reply(channels(), conversation, thought("Hm.")).allowed);
  EXPECT_EQ(reply(channels(), conversation, answer("Yes.")).answer, "Yes.");
  conversation.answer_start = "It is";
  EXPECT_THAT(prompt(conversation), EndsWith("<|start|>assistant" + answer("It is")));
  EXPECT_EQ(reply(channels(), conversation, " so.").answer, " so.");
}

TEST(Channels, GoOnToAnAnswerWhenTheBudgetClosesTheReasoning) {
  Conversation conversation = question();
  conversation.thinking_budget = 3;
  const ReasoningBudget budget =
      prepared(channels(), conversation).request.reasoning_budget.value_or(ReasoningBudget());
  EXPECT_EQ(budget.tokens, 3);
  const Parsed parsed = reply(channels(), conversation, budget.open + "Hm." + spelled(budget.close) + answer("Yes."));
  EXPECT_EQ(parsed.reasoning + "|" + parsed.answer, "Hm.|Yes.");
}

TEST(Channels, ParseWhateverTheGrammarAllows) {
  std::mt19937 random(5);
  size_t calls = 0;
  for (int round = 0; round < 40; ++round) {
    Conversation conversation = with_tools();
    conversation.tool_choice = round % 2 == 0 ? ToolChoice::kRequired : ToolChoice::kAuto;
    ChatRequest chat = prepared(channels(), conversation);
    const auto matcher = std::make_unique<Matcher>(*chat.request.grammar);
    std::vector<Token> tokens, allowed;
    while (tokens.size() < 200) {
      allowed.clear();
      for (Token token = 0; token < static_cast<Token>(byte_tokenizer().size()); ++token) {
        if (byte_tokenizer().ends_reply(token) || !matcher->allows(token)) continue;
        allowed.insert(allowed.end(), token == '"' || token > 255 ? 20 : 1, token);
      }
      if (allowed.empty()) break;
      matcher->advance(tokens.emplace_back(allowed[random() % allowed.size()]));
    }
    const Parsed parsed = parse_reply(chat, tokens);
    EXPECT_TRUE(parsed.may_end || !allowed.empty()) << spelled(tokens);
    if (round % 2 == 0) {
      EXPECT_TRUE(parsed.answer.empty() && (!parsed.may_end || parsed.calls.size() == 1)) << spelled(tokens);
    }
    calls += parsed.calls.size();
  }
  EXPECT_GT(calls, 20);
}

Conversation with_results() {
  Conversation conversation = with_tools();
  conversation.messages = {
      {Role::kSystem, "RULES"},
      {Role::kUser, "<|end|>QUESTION"},
      {Role::kAssistant, "SAID", "THOUGHT", {{"1", "find", R"({"code": "A"})"}, {"2", "find_all", "{}"}}},
      {.role = Role::kTool, .content = "RESULT2", .call_id = "2"},
      {.role = Role::kTool, .content = "RESULT1" + std::string(100, '.'), .call_id = "1"}};
  return conversation;
}

TEST(Channels, ShowEveryCallAndTheReasoningOfTheTurnInHand) {
  const std::vector<Token> tokens = prepared(channels(), with_results()).request.prompt;
  const std::string text = spelled(tokens);
  size_t at = 0;
  for (const char* part :
       {"RULES", "Finds an agent.", "QUESTION", "analysis<|message|>THOUGHT\n\nSAID<|end|>",
        R"(to=functions.find<|channel|>commentary json<|message|>{"code": "A"}<|call|>)", "functions.find to=assistant",
        "RESULT1", "to=functions.find_all", "functions.find_all to=assistant", "RESULT2"}) {
    ASSERT_NE(at = text.find(part, at), std::string::npos) << part << " in " << text;
  }
  EXPECT_EQ(std::ranges::count(tokens, tokens_of("<|end|>")[0]), 6) << "a typed tag stays text";
}

std::vector<std::string> up_to_boundaries(const std::string& source, const Conversation& conversation) {
  const Request request = prepared(source, conversation).request;
  std::vector<std::string> texts;
  texts.reserve(request.boundaries.size());
  for (const uint32_t rows : request.boundaries)
    texts.push_back(spelled({&request.prompt[0], &request.prompt[0] + rows}));
  return texts;
}

TEST(Boundaries, LieAfterTheInstructionsAtTheStartOfTheTurnAndAtItsLastStep) {
  EXPECT_THAT(up_to_boundaries(channels(), with_results()),
              ElementsAre(EndsWith("<|end|><|start|>user<|message|>"), EndsWith("QUESTION<|end|><|start|>assistant"),
                          prompt(with_results())));
}

TEST(Boundaries, LieBeforeWhatTheTemplateWillTakeBack) {
  const std::string source = dialects()[0].source("<think>\n");
  EXPECT_THAT(up_to_boundaries(source, question()),
              ElementsAre("<|im_start|>user Go.<|im_end|><|im_start|>assistant "));
  const Conversation only_rules{.messages = {{Role::kSystem, std::string(100, 'a')}}};
  EXPECT_THAT(up_to_boundaries(source, only_rules), ElementsAre(EndsWith("<|im_start|>"), EndsWith("assistant ")));
}

}  // namespace
}  // namespace plimsoll
