// The formats with channels other than gpt-oss's.
#include "text/chat_fixture.h"

namespace plimsoll {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

struct Format {
  std::string name;
  std::string start, thought, answer, end;  // `start` begins a message, and `end` ends one
  std::string call;                         // Jinja, for the function `f`
  std::string find, find_all;               // two calls
  bool closes_answer;

  std::string source() const {
    return "{{ tools | tojson }}{% for m in messages %}{% if m.role != 'assistant' %}{{ m.role }}: {{ m.content }}"
           "{% else %}{% if m.reasoning_content %}" +
           start + thought + "{{ m.reasoning_content }}" + end + "{% endif %}{% if m.content %}" + start + answer +
           "{{ m.content }}" + end + "{% endif %}{% for c in m.tool_calls or [] %}{% set f = c.function %}" + start +
           call + end + "{% endfor %}{% endif %}{% endfor %}" + start;
  }
  std::string thinking(const std::string& text) const { return thought + text + end + start; }
};

std::string atem(const std::string& name, const std::string& parameters) {
  return " to=" + name + "<|message|><atem:function_calls>\n<atem:invoke name=\"" + name + "\">\n" + parameters +
         "</atem:invoke>\n</atem:function_calls>";
}

std::string invoke(const std::string& name, const std::string& arguments) {
  return "<|message_model|>" + name + R"(<|content_invoke_tool_json|>{"name":")" + name + R"(","args":)" + arguments +
         "}";
}

Format muse() {
  return {"Muse",
          "<|start|>assistant",
          " to=self<|message|>",
          " to=user<|message|>",
          "<|eom|>",
          atem("{{ f.name }}",
               "{% for k, v in f.arguments.items() %}<atem:parameter name=\"{{ k }}\">{{ v }}"
               "</atem:parameter>\n{% endfor %}"),
          atem("find", "<atem:parameter name=\"code\">007</atem:parameter>\n"),
          atem("find_all", ""),
          false};
}

Format inkling() {
  return {"Inkling",
          "",
          "<|message_model|><|content_thinking|>",
          "<|message_model|><|content_text|>",
          "<|end_message|>",
          invoke("{{ f.name }}", "{{ f.arguments | tojson }} "),
          invoke("find", R"({"code":"007"})"),
          invoke("find_all", "{}"),
          true};
}

class ChannelFormats : public testing::TestWithParam<Format> {
 protected:
  static Parsed read(const Conversation& conversation, const std::string& text) {
    return reply(GetParam().source(), conversation, text);
  }
};

TEST_P(ChannelFormats, KeepReasoningApartAtAnyCut) {
  const Format& format = GetParam();
  const std::vector<Token> tokens =
      tokens_of(format.thinking("a to=find <|") + format.answer + "Yes <" + (format.closes_answer ? format.end : ""));
  for (size_t size = 0; size <= tokens.size(); ++size) {
    ChatRequest chat = prepared(format.source(), {.messages = {{Role::kUser, "Go."}}});
    const Parsed parsed = parse_reply(chat, {tokens.data(), tokens.data() + size});
    ASSERT_TRUE(parsed.allowed);
    EXPECT_TRUE(std::string("a to=find <|").starts_with(parsed.reasoning)) << parsed.reasoning;
    EXPECT_TRUE(std::string("Yes <").starts_with(parsed.answer)) << parsed.answer;
    if (size < tokens.size()) continue;
    EXPECT_TRUE(parsed.may_end);
    EXPECT_EQ(parsed.reasoning + parsed.answer, "a to=find <|Yes <");
  }
}

TEST_P(ChannelFormats, ReadSeveralCallsAfterAPreamble) {
  const Format& format = GetParam();
  const std::string next = format.end + format.start;
  const std::string text =
      format.thinking("Hm.") + format.answer + "Looking." + next + format.find + next + format.find_all;
  Conversation conversation = with_tools();
  const Parsed parsed = read(conversation, text);
  EXPECT_TRUE(parsed.may_end);
  EXPECT_EQ(parsed.reasoning + "|" + parsed.answer, "Hm.|Looking.");
  EXPECT_THAT(parsed.calls, ElementsAre(Pair("find", Json{{"code", "007"}}), Pair("find_all", Json::object())));
  conversation.parallel_calls = false;
  EXPECT_FALSE(read(conversation, text).allowed);
}

TEST_P(ChannelFormats, WantTheSameToolInTheHeaderAndInTheText) {
  std::string call = GetParam().find_all;
  ASSERT_TRUE(read(with_tools(), call).may_end);
  EXPECT_FALSE(read(with_tools(), call.erase(call.find("_all"), 4)).allowed);
}

TEST_P(ChannelFormats, LeaveTheEndOfTheMessageOutOfAnAnswerWithASchema) {
  const Format& format = GetParam();
  const Conversation conversation{.messages = {{Role::kUser, "Go."}}, .response_schema = R"({"type": "string"})"};
  const std::string json = '"' + format.end + '"';
  const Parsed parsed = read(conversation, format.answer + json + (format.closes_answer ? format.end : ""));
  EXPECT_TRUE(parsed.may_end);
  EXPECT_EQ(parsed.answer, json);
}

TEST_P(ChannelFormats, GoOnToAnAnswerWhenTheBudgetClosesTheReasoning) {
  const Format& format = GetParam();
  const Conversation conversation{.messages = {{Role::kUser, "Go."}}, .thinking_budget = 3};
  const auto budget = prepared(format.source(), conversation).request.reasoning_budget.value_or(ReasoningBudget());
  EXPECT_TRUE(format.thought.ends_with(budget.open) && !budget.open.starts_with(' '));
  const Parsed parsed = read(conversation, format.thought + "Hm." + spelled(budget.close) + format.answer + "Yes.");
  EXPECT_EQ(parsed.reasoning + "|" + parsed.answer, "Hm.|Yes.");
}

INSTANTIATE_TEST_SUITE_P(Each, ChannelFormats, testing::Values(muse(), inkling()),
                         [](const auto& test) { return test.param.name; });

TEST(MuseFormat, RefusesAToolWithTheNameOfAChannel) {
  Conversation conversation = with_tools();
  conversation.tools[1].name = "user";
  EXPECT_THAT(prepare(muse().source(), conversation).error().message, HasSubstr("keeps the name user"));
}

}  // namespace
}  // namespace plimsoll
