#include "text/chat/boundaries.h"

#include <algorithm>
#include <array>

#include "text/chat/template_input.h"

namespace plimsoll {
namespace {

constexpr uint32_t kLeastTokensSaved = 64;  // fewer are not worth a snapshot of their own

}  // namespace

std::vector<uint32_t> find_boundaries(const Tokenizer& tokenizer, const ChatTemplate& chat_template,
                                      const TemplateHabits& habits, const Conversation& conversation,
                                      std::span<const Token> prompt, Bytes most_prompt_bytes) {
  // A prompt that cannot be made will not be sent either.
  const auto common_tokens = [&](std::span<const ChatMessage> kept, std::span<const ChatMessage> added) -> uint32_t {
    const Result<MarkedText> text =
        render_conversation(chat_template, habits, conversation, most_prompt_bytes, {kept, added});
    const Result<std::vector<Token>> tokens = text.ok() ? tokenizer.encode(*text) : text.error();
    return tokens.ok() ? static_cast<uint32_t>(std::ranges::mismatch(prompt, *tokens).in1 - prompt.begin()) : 0;
  };
  const std::array<ChatMessage, 2> sequel = {{{Role::kAssistant, "§"}, {Role::kUser, "§"}}};
  const std::span<const ChatMessage> messages = conversation.messages;
  const auto opening = std::ranges::find_if(messages, [](const ChatMessage& it) { return it.role != Role::kSystem; });

  std::vector<uint32_t> boundaries;
  const uint32_t instructions = common_tokens({messages.begin(), opening}, std::span(sequel).last(1));
  const uint32_t turn = common_tokens(messages, sequel);
  if (instructions >= kLeastTokensSaved && instructions < turn) boundaries.push_back(instructions);
  if (turn > 0) boundaries.push_back(turn);
  if (messages.back().role != Role::kTool) return boundaries;
  // Some templates drop a turn's reasoning as soon as it has an answer, so this one goes on with a call.
  const std::array<ChatMessage, 2> step = {{{.role = Role::kAssistant, .calls = {{"call00000", "next", "{}"}}},
                                            {.role = Role::kTool, .content = "§", .call_id = "call00000"}}};
  if (const uint32_t shared = common_tokens(messages, step); shared >= turn + kLeastTokensSaved)
    boundaries.push_back(shared);
  return boundaries;
}

}  // namespace plimsoll
