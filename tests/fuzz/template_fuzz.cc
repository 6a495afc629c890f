// Parses a stranger's chat template, and renders it with values of every type and with a conversation.
#include <nlohmann/json.hpp>

#include <fstream>

#include "base/errors.h"
#include "fuzz/fuzz_target.h"
#include "text/chat/template_input.h"

namespace plimsoll {
namespace {

using Json = nlohmann::ordered_json;

constexpr Bytes kMostOutput = KiB(8);

const Json& variables() {
  static const Json merged = [] {
    Json cases;
    std::ifstream(PLIMSOLL_TEST_DATA "/template_cases.jsonl") >> cases;
    cases["sample"].update(cases["after_call"]);
    return cases["sample"];
  }();
  return merged;
}

void check(const Result<MarkedText>& text) {
  if (!text.ok()) return CHECK(!text.error().message.empty());
  Bytes size;
  for (size_t i = 0; i < text->size(); ++i) {
    const TextSpan& span = (*text)[i];
    CHECK(!span.text.empty() && (i == 0 || span.trusted != (*text)[i - 1].trusted));
    size += Bytes(span.text.size());
  }
  CHECK(size <= kMostOutput);
}

void render(std::string_view source) {
  const Result<ChatTemplate> parsed = ChatTemplate::parse(source, {"<s>", "</s>"});
  if (!parsed.ok()) return CHECK(parsed.error().kind == ErrorKind::kBadModel);
  check(parsed->render(variables(), kMostOutput));
  // Finding its habits takes many renderings, so it is kept for templates that may have some.
  if (source.find("tool_calls") == std::string_view::npos) return;
  const Conversation conversation{.messages = {{Role::kSystem, "Be brief."},
                                               {Role::kUser, "Go."},
                                               {Role::kAssistant, "", "Why?", {{"1", "find", R"({"code": "007"})"}}},
                                               {.role = Role::kTool, .content = "Found.", .call_id = "1"}},
                                  .tools = {{"find", "Finds an agent.", R"({"properties": {"code": {}}})"}}};
  TemplateHabits habits = habits_for(*parsed, conversation);
  if (!habits.lists_tools) habits.calls = nullptr;
  check(render_conversation(*parsed, habits, conversation, kMostOutput, {conversation.messages}));
}

}  // namespace
}  // namespace plimsoll

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  plimsoll::render(plimsoll::as_text(data, size));
  return 0;
}
