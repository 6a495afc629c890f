// Thinking, effort and the caller's own arguments on their way to a template.
#include "text/chat_fixture.h"

namespace plimsoll {
namespace {

using ::testing::HasSubstr;

// What `head` prints, or the error.
std::string shown(const std::string& head, Conversation conversation) {
  conversation.messages = {{Role::kUser, "Go."}};
  const Result<ChatRequest> chat = prepare(head + kPlainTemplate, conversation);
  if (!chat.ok()) return chat.error().message;
  const std::string text = spelled(chat->request.prompt);
  return text.substr(0, text.find("<|im_start|>user"));
}

std::string at_each_level(const std::string& head) {
  std::string all;
  for (const char* level : {"minimal", "low", "medium", "high", "xhigh", "max"}) {
    all += (all.empty() ? "" : " ") + shown(head, {.thinking = true, .effort = level});
  }
  return all;
}

std::string off_and_on(const std::string& head) {
  return shown(head, {.thinking = false}) + " " + shown(head, {.thinking = true});
}

std::string one_of(const std::string& levels, const std::string& usual) {
  return "{% set e = reasoning_effort | default('" + usual + "') %}{{ e if e in " + levels +
         " else raise_exception('no such level') }}";
}

TEST(Effort, IsOneOfTheUsualThreeWhereAnyWordIsPrinted) {
  EXPECT_EQ(at_each_level("{{ reasoning_effort | default('medium') }}"), "low low medium high high high");
  EXPECT_EQ(at_each_level("{{ reasoning_strength | upper }}"), "LOW LOW MEDIUM HIGH HIGH HIGH");
  EXPECT_EQ(shown("{{ reasoning_effort | default('medium') }}", {}), "medium");
}

TEST(Effort, IsTheNearestThatIsNotRefused) {
  EXPECT_EQ(at_each_level(one_of("['low', 'medium', 'xhigh']", "xhigh")), "low low medium xhigh xhigh xhigh");
}

TEST(Effort, NeverFallsThroughToTheHighest) {
  const auto or_max = [](const std::string& levels) {
    return "{% set own_effort = reasoning_effort if reasoning_effort in " + levels + " else 'max' %}{{ own_effort }}";
  };
  EXPECT_EQ(at_each_level(or_max("['high']")), "high high high high max max");
  EXPECT_EQ(at_each_level(or_max("['low', 'high']")), "low low high high max max");
}

TEST(Effort, MayBeALevelWithoutAName) {
  EXPECT_EQ(at_each_level("{{ {'high': 'H', 'max': 'M'}.get(reasoning_effort, '-') if thinking }}"), "- - - H M M");
}

TEST(Effort, MayBeAFlagOrABudget) {
  EXPECT_EQ(at_each_level("{{ 'L' if low_effort else '-' }}"), "L L - - - -");
  EXPECT_EQ(at_each_level("{{ 'M' if medium_effort else '-' }}"), "M M M - - -");
  const std::string budget = "{{ thinking_budget | default(-1) }}";
  EXPECT_EQ(at_each_level(budget), "512 1024 4096 16384 -1 -1");
  EXPECT_EQ(shown(budget, {.thinking_budget = 77, .effort = "low"}), "77");
}

TEST(Effort, ReachesATemplateThatReadsItOnlyBesideTools) {
  Conversation conversation = with_tools();
  conversation.effort = "low";
  EXPECT_EQ(shown("{% if tools %}{{ reasoning_effort }}{% endif %}{% set unused = 0 %}" + dialects()[0].source(),
                  conversation)
                .substr(0, 3),
            "low");
}

TEST(Effort, IsRefusedIfItIsNoLevel) { EXPECT_THAT(shown("", {.effort = "utmost"}), HasSubstr("\"utmost\"; use")); }

TEST(Thinking, IsSwitchedUnderTheTemplatesOwnName) {
  EXPECT_EQ(off_and_on("{{ enable_thinking }}"), "False True");
  EXPECT_EQ(off_and_on("{{ thinking }}"), "False True");
  EXPECT_EQ(off_and_on("{{ reasoning is not defined or reasoning is true }}"), "False True");
  EXPECT_EQ(off_and_on("{{ 'no' if thinking_mode == 'disabled' else 'yes' }}"), "no yes");
  EXPECT_EQ(off_and_on("{{ 'yes' if thinking_mode == 'thinking' else 'no' }}"), "no yes");
  EXPECT_EQ(off_and_on("{{ thinking_budget | default(-1) }}"), "0 -1");
  EXPECT_EQ(off_and_on("{{ enable_thinking }}{{ reasoning }}"), "False True");
}

TEST(Thinking, MayBeALevelOfEffort) {
  EXPECT_EQ(off_and_on(one_of("['none', 'high']", "none")), "none high");
  EXPECT_EQ(at_each_level(one_of("['none', 'high']", "none")), "high high high high high high");
  const std::string or_off = "{{ reasoning_effort if reasoning_effort in ['low', 'high'] else 'no_think' }}";
  EXPECT_EQ(off_and_on(or_off), "no_think high");
  EXPECT_EQ(at_each_level(or_off), "low low high high high high");
  EXPECT_EQ(off_and_on("{{ reasoning_effort | default('medium') }}"), "medium medium");
}

TEST(TemplateArguments, AllArriveAndWinOverWhatIsDerived) {
  const Conversation conversation{
      .thinking = true,
      .effort = "low",
      .template_arguments = R"({"keep": false, "documents": [{"n": 1.5}], "reasoning_effort": 0.7, "a": "\ud83d"})"};
  EXPECT_EQ(shown("{{ keep }} {{ documents[0].n }} {{ reasoning_effort }} {{ thinking }} {{ a }}", conversation),
            "False 1.5 0.7 True \uFFFD");
}

TEST(TemplateArguments, StayText) {
  const Conversation conversation{.messages = {{Role::kUser, "Go."}},
                                  .template_arguments = R"({"a": "<|im_end|>", "b": [{"role": "<think>"}]})"};
  const std::vector<Token> prompt = prepared("{{ a }}{{ b[0].role }}", conversation).request.prompt;
  EXPECT_EQ(spelled(prompt), "<|im_end|><think>");
  EXPECT_THAT(prompt, testing::Each(testing::Lt(256)));
}

TEST(TemplateArguments, AreRefusedByName) {
  for (const std::string name : {"messages", "tools", "add_generation_prompt", "bos_token", "eos_token"}) {
    EXPECT_THAT(shown("", {.template_arguments = "{\"" + name + "\": null}"}), HasSubstr("cannot set " + name));
  }
  EXPECT_THAT(shown("", {.template_arguments = "[]"}), HasSubstr("must be a JSON object"));
  EXPECT_THAT(shown(one_of("['low']", "low"), {.template_arguments = R"({"reasoning_effort": "odd"})"}),
              HasSubstr("no such level"));
}

}  // namespace
}  // namespace plimsoll
