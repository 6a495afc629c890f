// A chat: its messages, its tools, and what the next reply is held to. chat_request.h answers it.
// Every member has an initialiser, so that -Wextra lets you leave it out.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plimsoll/chat.h"
#include "plimsoll/result.h"

namespace plimsoll {

enum class Role : uint8_t { kSystem, kUser, kAssistant, kTool };  // a developer's message is a system message

struct ToolCall {
  std::string id{};
  std::string name{};
  std::string arguments{};  // the text of a JSON object
};

// Every string is text: none of them yields a control token.
struct ChatMessage {
  Role role = Role::kUser;
  std::string content{};
  std::string reasoning{};        // an assistant's
  std::vector<ToolCall> calls{};  // an assistant's
  std::string call_id{};          // the call that a tool's result answers
};

struct Tool {
  std::string name{};
  std::string description{};
  std::string parameters{};  // the text of a JSON Schema; empty if it takes none
  bool strict = false;       // refuse the request if the schema cannot be enforced
  bool callable = true;      // if not, the prompt describes it but the reply may not call it
};

enum class ToolChoice : uint8_t { kAuto, kNone, kRequired, kNamed };

struct Conversation {
  std::vector<ChatMessage> messages{};
  std::vector<Tool> tools{};
  ToolChoice tool_choice = ToolChoice::kAuto;
  std::string named_tool{};  // for kNamed
  bool parallel_calls = true;
  // The text of a JSON Schema that the answer must fit: "{}" for any JSON, {"type":"object"} for any object.
  std::optional<std::string> response_schema{};
  std::optional<std::string> response_pattern{};  // or a regular expression that the whole answer must match
  std::vector<std::string> response_choices{};    // or the texts of which the answer must be one
  std::optional<bool> thinking{};                 // left out, the template decides
  std::optional<uint32_t> thinking_budget{};      // in tokens
  // "minimal", "low", "medium", "high", "xhigh" or "max", taken as the template's nearest level; or empty.
  std::string effort{};
  std::string template_arguments{};  // the text of a JSON object with more variables for the template; or empty
  std::vector<std::string> stop{};   // these end the answer; reasoning and calls may hold them
  std::string answer_start{};        // text that the answer goes on from; it is not given back
  std::string answer_reasoning{};    // what was thought before answer_start
};

Result<Conversation> conversation_of(std::span<const Message> messages);

}  // namespace plimsoll
