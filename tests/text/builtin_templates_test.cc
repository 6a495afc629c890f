#include "text/builtin_templates.h"

#include <fstream>

#include "text/chat_fixture.h"

namespace plimsoll {
namespace {

using ::testing::HasSubstr;

std::optional<std::string_view> template_for(Container container, const char* type,
                                             const Tokenizer& tokenizer = byte_tokenizer()) {
  Catalogue catalogue{.container = container};
  catalogue.metadata.set(container == Container::kGguf ? "general.architecture" : "model_type", std::string(type));
  return builtin_template(catalogue, tokenizer);
}

std::string glm() { return std::string(*template_for(Container::kColibri, "glm_moe_dsa")); }
std::string deepseek() { return std::string(*template_for(Container::kSafetensors, "deepseek_v32")); }

// The file comes from tools/oracles/builtin_prompts.py.
TEST(BuiltinTemplates, GiveTheMakersPrompts) {
  const Json cases = Json::parse(std::ifstream(PLIMSOLL_TEST_DATA "/builtin_prompts.json"));
  ASSERT_FALSE(cases.empty());
  for (const auto& [maker, source] : {std::pair("glm", glm()), std::pair("deepseek", deepseek())}) {
    const Result<ChatTemplate> parsed = ChatTemplate::parse(source, {});
    ASSERT_TRUE(parsed.ok()) << parsed.error().message;
    for (const Json& each : cases) {
      EXPECT_EQ(parsed->probe(each["variables"]), each[maker].get<std::string>()) << maker << ' ' << each["name"];
    }
  }
}

TEST(BuiltinTemplates, TakeToolsAndEffortInTheirOwnWay) {
  Conversation conversation = with_tools();
  conversation.effort = "low";
  conversation.messages.push_back({Role::kAssistant, "", "", {{"1", "find", R"({"code": "007"})"}}});
  conversation.messages.push_back({.role = Role::kTool, .content = "Found.", .call_id = "1"});
  conversation.messages.push_back({Role::kSystem, "LATER"});
  const std::string first = spelled(prepared(glm(), conversation).request.prompt);
  EXPECT_THAT(first, HasSubstr("Reasoning Effort: High"));
  EXPECT_THAT(first, HasSubstr("<arg_value>007</arg_value></tool_call><|observation|>"));
  const std::string second = spelled(prepared(deepseek(), conversation).request.prompt);
  EXPECT_THAT(second, HasSubstr(R"(name="code" string="true">007<)"));
  EXPECT_THAT(second, testing::EndsWith("<｜User｜>LATER<｜Assistant｜></think>"));
}

TEST(BuiltinTemplates, AreNotGivenToWhatMayBeABaseModel) {
  EXPECT_TRUE(template_for(Container::kGguf, "deepseek32"));
  EXPECT_FALSE(template_for(Container::kSafetensors, "glm_moe_dsa"));
  EXPECT_FALSE(template_for(Container::kColibri, "olmoe"));
  EXPECT_FALSE(template_for(Container::kGguf, "deepseek2"));
  const Result<Tokenizer> without_tags =
      Tokenizer::load(*read_catalogue(local_files(), PLIMSOLL_TEST_MODELS "/deepseek32"));
  EXPECT_FALSE(template_for(Container::kSafetensors, "deepseek_v32", *without_tags));
}

}  // namespace
}  // namespace plimsoll
