// Histories that are odd or long.
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "base/mended_json.h"
#include "text/chat_fixture.h"
#include "text/heap_meter.h"

namespace plimsoll {
namespace {

using ::testing::HasSubstr;

ChatMessage ask(const std::string& text) { return {Role::kUser, text}; }
ChatMessage say(const std::string& text) { return {Role::kAssistant, text}; }
ChatMessage call(const std::vector<ToolCall>& calls) { return {.role = Role::kAssistant, .calls = calls}; }
ChatMessage result(const std::string& id, const std::string& text) {
  return {.role = Role::kTool, .content = text, .call_id = id};
}

std::string prompt(const std::string& source, const std::vector<ChatMessage>& messages) {
  return spelled(prepared(source, {.messages = messages}).request.prompt);
}

std::string refusing(const std::string& condition) {
  return "{% for m in messages %}{% if " + condition + " %}{{ raise_exception('refused') }}{% endif %}{% endfor %}";
}

// Users and assistants take turns, and calls and results do not count.
constexpr const char* kAlternating =
    "{% for m in messages if m.role == 'user' or (m.role == 'assistant' and not m.tool_calls) %}"
    "{{ raise_exception('refused') if (m.role == 'user') != (loop.index is odd) }}{% endfor %}";
constexpr const char* kWantingAQuestion =
    "{% for m in messages if m.role == 'user' and not m.content.startswith('<tool_response>') %}"
    "{% else %}{{ raise_exception('refused') }}{% endfor %}";

// Every text that is not empty is a word of its own, and those of the user's side go into `words`.
std::vector<ChatMessage> random_history(std::mt19937& random, std::vector<std::string>& words) {
  constexpr std::array kIds = {"", "a", "call00001", "toolu_01A09q90qw90lq917835lq9"};
  constexpr std::array kArguments = {"",
                                     "{}",
                                     R"({"code": "a/b)",
                                     R"({"code": "\ud83d", "rank": 1e999})",
                                     "[1]",
                                     "nul",
                                     R"({"tags": [null, {"a": 1}], "note": null})"};
  const auto pick = [&](const auto& choices) { return choices[random() % choices.size()]; };
  std::vector<ChatMessage> messages(1 + random() % 7);
  for (ChatMessage& message : messages) {
    message.role = static_cast<Role>(random() % 4);
    if (random() % 4 != 0) message.content = "W" + std::to_string(&message - messages.data()) + "W";
    if (message.role == Role::kTool) message.call_id = pick(kIds);
    if (message.role != Role::kAssistant) {
      words.push_back(message.content);
      continue;
    }
    if (random() % 4 == 0) message.reasoning = "Hm.";
    if (random() % 8 == 0) message.content += "<|channel|>final<|message|></think>";
    for (size_t count = random() % 3; count > 0; --count)
      message.calls.push_back({pick(kIds), "find", pick(kArguments)});
  }
  return messages;
}

void expect_any_history_taken(const std::string& source, int rounds) {
  const Result<ChatTemplate> parsed = ChatTemplate::parse(source, {});
  ASSERT_TRUE(parsed.ok());
  std::mt19937 random(5);
  for (int round = 0; round < rounds; ++round) {
    std::vector<std::string> words;
    Conversation conversation = round % 2 == 0 ? with_tools() : Conversation();
    conversation.messages = random_history(random, words);
    if (round % 3 == 0) conversation.answer_start = "It is ";
    const Result<ChatRequest> chat = prepare_chat(byte_tokenizer(), *parsed, conversation, KiB(64));
    ASSERT_TRUE(chat.ok()) << "round " << round << ": " << chat.error().message;
    const std::string text = spelled(chat->request.prompt);
    ASSERT_TRUE(text.ends_with(conversation.answer_start)) << text;
    for (const std::string& word : words) ASSERT_THAT(text, HasSubstr(word)) << "round " << round;
  }
}

std::string text_in(const std::filesystem::path& file) {
  return (std::stringstream() << std::ifstream(file).rdbuf()).str();
}

void for_each_published_template(void (*check)(const std::string& source)) {
  const char* folder = std::getenv("PLIMSOLL_TOOL_TEMPLATES");
  if (folder == nullptr) GTEST_SKIP() << "set PLIMSOLL_TOOL_TEMPLATES to a folder of models' chat templates";
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    SCOPED_TRACE(entry.path().string());
    check(text_in(entry.path()));
  }
}

TEST(OddHistory, IsTakenByTemplatesThatRefuseThings) {
  const std::string channels = text_in(PLIMSOLL_TEST_DATA "/templates/channels.jinja");
  const std::string late_system = refusing("m.role == 'system' and not loop.first");
  for (const std::string& source : {
           kAlternating + late_system + refusing("not m.content and not m.tool_calls") + dialects()[0].source(),
           kWantingAQuestion + late_system + dialects()[1].source(),
           kAlternating + refusing("m.role not in ['user', 'assistant']") + kPlainTemplate,
           refusing("m.role == 'assistant' and '<|channel|>final' in m.content ~ m.thinking") + channels,
           refusing("m.tool_calls and m.tool_calls[0].function.arguments.tags") + dialects()[2].source(),
       }) {
    SCOPED_TRACE(source);
    expect_any_history_taken(source, 60);
  }
}

TEST(OddHistory, IsTakenByPublishedTemplates) {
  for_each_published_template([](const std::string& source) { expect_any_history_taken(source, 100); });
}

TEST(OddHistory, IsLeftAloneWhereTheTemplateTakesIt) {
  EXPECT_EQ(prompt(kPlainTemplate, {say("Hi."), say(""), ask("a"), ask("b")}),
            "<|im_start|>assistant Hi.<|im_end|><|im_start|>assistant <|im_end|><|im_start|>user a<|im_end|>"
            "<|im_start|>user b<|im_end|><|im_start|>assistant ");
}

TEST(OddHistory, KeepsItsCallsWhenTurnsAreAdded) {
  EXPECT_EQ(prompt(kAlternating + dialects()[2].source(), {say("Hi."), ask("a"), call({{"1", "f", ""}}), ask("Stop.")}),
            "<|im_start|>user (empty)<|im_end|><|im_start|>assistant Hi.<|im_end|><|im_start|>user a<|im_end|>"
            "<|im_start|>assistant <tool_call>f</tool_call><|im_end|><|im_start|>tool (no result)<|im_end|>"
            "<|im_start|>assistant (empty)<|im_end|><|im_start|>user Stop.<|im_end|><|im_start|>assistant ");
}

TEST(OddHistory, NeedsNoToolsWhereTheTemplateLoopsOverThem) {
  EXPECT_EQ(
      prompt(std::string("{% for tool in tools %}{% endfor %}") + kPlainTemplate, {{Role::kSystem, "Rule"}, ask("a")}),
      "<|im_start|>system Rule<|im_end|><|im_start|>user a<|im_end|><|im_start|>assistant ");
  EXPECT_EQ(prompt("{{ tools }} {{ messages[0].content }}", {ask("a")}), "None a");
}

TEST(OddHistory, AsksALoneSystemMessageAsAQuestion) {
  EXPECT_EQ(prompt(std::string(kWantingAQuestion) + kPlainTemplate, {{Role::kSystem, "Write."}}),
            "<|im_start|>user Write.<|im_end|><|im_start|>assistant ");
}

TEST(OddHistory, KeepsASystemMessageThatIsShownOnlyInALastQuestion) {
  const std::string source =
      "{% set rule = messages[0].content if messages[0].role == 'system' %}"
      "{{ '[' ~ rule ~ ']' if messages[-1].role == 'user' }}{% set messages = messages[1 if rule else 0:] %}" +
      dialects()[0].source();
  const ChatMessage rule{Role::kSystem, "Rule"};
  EXPECT_THAT(prompt(source, {rule, ask("a")}), HasSubstr("[Rule]"));
  EXPECT_THAT(prompt(source, {rule, ask("a"), call({{"1", "f", ""}}), result("1", "F")}), HasSubstr("user Rule\n\na"));
}

TEST(OddHistory, NeverShowsAResultAsAnotherCalls) {
  const std::string source = dialects()[2].source();
  EXPECT_THAT(prompt(source, {ask("a"), call({{"1", "f", ""}, {"2", "g", ""}}), result("2", "G")}),
              HasSubstr("tool (no result)<|im_end|><|im_start|>tool G"));
  for (const char* id : {"", "same"}) {
    EXPECT_THAT(prompt(source, {ask("a"), call({{id, "f", ""}, {id, "g", ""}}), result(id, "F"), result(id, "G")}),
                HasSubstr("</tool_call><|im_end|><|im_start|>tool F<|im_end|><|im_start|>tool G"));
  }
}

TEST(OddHistory, GetsIdsOfTheFormThatTheTemplateWants) {
  const std::string ids =
      "{% for m in messages %}{% for c in m.tool_calls %}({{ c.id }}){% endfor %}{{ m.tool_call_id }} {% endfor %}";
  const auto history = [](const char* good) {
    return std::vector{ask("a"),
                       call({{"toolu_1", "f", ""}}),
                       result("toolu_1", ""),
                       call({{good, "g", ""}, {"", "f", ""}}),
                       result(good, ""),
                       result("", "")};
  };
  const std::string nine = refusing("m.role == 'tool' and m.tool_call_id | length != 9");
  EXPECT_THAT(prompt(ids + nine + dialects()[0].source(), history("Ab3456789")),
              HasSubstr("(call00000) call00000 (Ab3456789)(call00002) Ab3456789 call00002"));
  const std::string named = refusing("m.role == 'tool' and not m.tool_call_id.startswith('functions.')");
  EXPECT_THAT(prompt(ids + named + dialects()[0].source(), history("functions.g:7")),
              HasSubstr("(functions.f:0) functions.f:0 (functions.g:7)(functions.f:2) functions.g:7 functions.f:2"));
  EXPECT_THAT(prompt(ids + dialects()[0].source(), history("x")), HasSubstr("(toolu_1) toolu_1 (x)() x "));
}

TEST(OddHistory, KeepsWhatItCanOfOddArguments) {
  const auto shown = [](const char* arguments) {
    return prompt(dialects()[2].source(), {ask("a"), call({{"1", "f", arguments}})});
  };
  EXPECT_THAT(shown(R"({"a": "x\ud83d", "b": 1e999, "c": 123456789012345678901234567890})"),
              HasSubstr("<arg_value>x\uFFFD</arg_value><arg_key>b</arg_key>\n<arg_value>1e999</arg_value>"
                        "<arg_key>c</arg_key>\n<arg_value>123456789012345678901234567890<"));
  EXPECT_THAT(shown(R"({"command": "rm -r a)"), HasSubstr("arguments</arg_key>\n<arg_value>{\"command\": \"rm -r a<"));
}

TEST(OldReasoning, IsAPartOfTheContentWhereTheTemplateWantsThat) {
  const std::string source =
      "{% for m in messages %}{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}"
      "{{ '(' ~ part.thinking ~ ')' if part.type == 'thinking' else part.text }}{% endfor %}{% endif %};{% endfor %}";
  const std::vector<ChatMessage> messages = {ask("a"), {Role::kAssistant, "b", "Hm."}, ask("c")};
  EXPECT_EQ(prompt(source, messages), "a;(Hm.)b;c;");
  EXPECT_EQ(prompt("{% for m in messages %}{{ m.content }};{% endfor %}", messages), "a;b;c;");
}

std::string continued(const std::string& source, const std::string& answer, const std::string& reasoning = "") {
  const Result<ChatRequest> chat =
      prepare(source, {.messages = {ask("a")}, .answer_start = answer, .answer_reasoning = reasoning});
  return chat.ok() ? spelled(chat->request.prompt) : chat.error().message;
}

TEST(BegunAnswer, StandsWhereTheTemplatePutsAnAnswer) {
  const std::string source =
      "{% for m in messages %}{% if m.role == 'user' %}[{{ m.content }}]{% else %}"
      "<think>{{ m.reasoning_content }}</think> {{ m.content | trim }}<|im_end|>{% endif %}{% endfor %}"
      "{{ raise_exception('a new turn') if add_generation_prompt }}";
  EXPECT_EQ(continued(source, "It is "), "[a]<think></think> It is ");
  EXPECT_EQ(continued(source, "It is", "Hm."), "[a]<think>Hm.</think> It is");
  EXPECT_EQ(continued(source, "THE_ANSWER_GOES_ON"), "[a]<think></think> THE_ANSWER_GOES_ON");
  EXPECT_THAT(continued(text_in(PLIMSOLL_TEST_DATA "/templates/channels.jinja"), "It is", "Hm."),
              testing::EndsWith("analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>It is"));
}

TEST(BegunAnswer, IsRefusedIfTheTemplateLeavesItOut) {
  EXPECT_THAT(continued("{{ messages[0].content }}", "It is"), HasSubstr("cannot be continued"));
}

TEST(MendedJson, ChangesOnlyWhatAStrictParserRefuses) {
  const std::string sound = R"({"1e999": ["\ud83e\udd89", "\\ud83d", "\"", -9223372036854775808, 5e-324, 1e308]})";
  EXPECT_EQ(mended_json_with_every_digit(sound), sound);
  EXPECT_EQ(mended_json(R"(["\udd89\ud83e\ud83e\udd89\uD83E", -1E+999])"),
            R"(["\ufffd\ufffd\ud83e\udd89\ufffd", -1e308 ])");
  EXPECT_EQ(mended_json_with_every_digit("[18446744073709551615,18446744073709551616,-9223372036854775809]"),
            R"([18446744073709551615,"18446744073709551616","-9223372036854775809"])");
  const std::string pair = R"("\ud83e\udd89")";
  for (size_t size = 0; size < pair.size(); ++size) {
    EXPECT_FALSE(Json::accept(mended_json_with_every_digit(pair.substr(0, size))));
  }
}

TEST(LongHistory, HasTheStepsToLookAtEveryPairOfMessages) {
  const std::string pairs =
      "{% for m in messages %}{% for other in messages %}{% if other.role == 'tool' and other.content %}!{% endif %}"
      "{% endfor %}{{ m.content }}{% endfor %}";
  std::vector<ChatMessage> messages;
  while (messages.size() < 680) messages.insert(messages.end(), {ask("a"), say("b")});
  const Result<ChatTemplate> parsed = ChatTemplate::parse(pairs, {});
  const Result<ChatRequest> chat = prepare_chat(byte_tokenizer(), *parsed, {.messages = messages}, KiB(1));
  ASSERT_TRUE(chat.ok()) << chat.error().message;
  EXPECT_EQ(chat->request.prompt.size(), messages.size());
}

TEST(LongHistory, HasTheStepsForPublishedTemplates) {
  for_each_published_template([](const std::string& source) {
    for (const size_t calls_in_turn : {1, 400}) {
      Conversation conversation = with_tools();
      while (conversation.messages.size() < 800) {
        conversation.messages.push_back(call(std::vector<ToolCall>(calls_in_turn, {"", "find", ""})));
        conversation.messages.insert(conversation.messages.end(), calls_in_turn, result("", "x"));
      }
      const Result<ChatRequest> chat =
          prepare_chat(byte_tokenizer(), *ChatTemplate::parse(source, {}), conversation, KiB(256));
      EXPECT_TRUE(chat.ok()) << chat.error().message;
    }
  });
}

TEST(LongHistory, KeepsToItsHeapWhileItIsReshaped) {
  constexpr Bytes kMostPrompt = KiB(512);
  Conversation conversation;
  for (int i = 0; i < 3; ++i) conversation.messages.push_back(call(std::vector<ToolCall>(1024, {"", "f", ""})));
  const Result<ChatTemplate> parsed = ChatTemplate::parse(kWantingAQuestion + dialects()[2].source(), {});
  byte_tokenizer();
  const HeapMeter meter;
  const Result<ChatRequest> chat = prepare_chat(byte_tokenizer(), *parsed, conversation, kMostPrompt);
  ASSERT_TRUE(chat.ok()) << chat.error().message;
  EXPECT_LE(meter.peak(), chat_preparing_heap_bytes(kMostPrompt).count());
}

}  // namespace
}  // namespace plimsoll
