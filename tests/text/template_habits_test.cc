#include "text/chat/template_habits.h"

#include <gmock/gmock.h>

namespace plimsoll {
namespace {

TEST(TemplateHabits, AreKeptAndBearDifferentlyOnEachConversation) {
  // It shows the system message only before a last message of the user's.
  const Result<ChatTemplate> parsed = ChatTemplate::parse(
      "{% for m in messages if m.role != 'system' or messages[-1].role == 'user' %}{{ m.content }}{% endfor %}", {});
  ASSERT_TRUE(parsed.ok());
  const auto takes_system_before = [&](Role last) {
    return habits_for(*parsed, {.messages = {{Role::kSystem, "a"}, {last, "b"}}}).takes_system;
  };
  EXPECT_FALSE(takes_system_before(Role::kAssistant));
  EXPECT_FALSE(takes_system_before(Role::kSystem));
  EXPECT_TRUE(takes_system_before(Role::kUser));
}

TEST(TemplateHabits, AreNotSoughtInOneThatOverrunsOnASingleQuestion) {
  const auto scale_of = [](const std::string& rest) {
    return ChatTemplate::parse("{{ reasoning_effort }}" + rest, {})->habits().reasoning_controls.scale.has_value();
  };
  EXPECT_TRUE(scale_of(""));
  EXPECT_FALSE(scale_of("{{ 'x' * 100000 }}"));
}

}  // namespace
}  // namespace plimsoll
