#include "text/chat/plain_messages.h"

#include "base/errors.h"

namespace plimsoll {
namespace {

Result<Role> role_named(const std::string& name) {
  if (name == "system" || name == "developer") return Role::kSystem;
  if (name == "user") return Role::kUser;
  if (name == "assistant") return Role::kAssistant;
  return bad_usage("a message's role is {:?}; use system, user or assistant", name.substr(0, 60));
}

}  // namespace

Result<Conversation> conversation_of(std::span<const Message> messages) {
  Conversation conversation;
  conversation.messages.reserve(messages.size());
  for (const Message& message : messages) {
    TRY_ASSIGN(const Role role, role_named(message.role));
    conversation.messages.push_back({role, message.content});
  }
  return conversation;
}

Bytes most_prompt_bytes_of(std::span<const Message> messages) {
  Bytes most = KiB(64);
  for (const Message& message : messages) most += Bytes(2 * message.content.size() + 256);
  return most;
}

}  // namespace plimsoll
