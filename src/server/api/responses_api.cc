// POST /v1/responses
#include "server/api/common_fields.h"
#include "server/api/responses_writer.h"

namespace plimsoll::server {
namespace {

constexpr const char* kCustomParameters =
    R"({"type":"object","properties":{"input":{"type":"string"}},"required":["input"],"additionalProperties":false})";

std::string function_name(const std::string& space, const std::string& name) {
  return space.empty() ? name : space + "__" + name;
}

std::string function_name(const Field& call) {
  return function_name(call["namespace"].text().empty() ? "" : call["namespace"].name(), call["name"].name());
}

std::string custom_arguments(std::string_view input) {
  std::string arguments;
  const auto append = [&](std::string_view bytes) {
    arguments += bytes;
    return true;
  };
  JsonWriter(append).object().field("input", input).end().flush();
  return arguments;
}

// Reasoning, text and calls that follow each other are one turn.
ChatMessage& assistant_turn(std::vector<ChatMessage>& messages) {
  if (messages.empty() || messages.back().role != Role::kAssistant) messages.push_back({.role = Role::kAssistant});
  return messages.back();
}

void read_item(const Field& item, std::vector<ChatMessage>& messages) {
  const std::string_view type = item["type"].text();
  const std::string call_id(item["call_id"].text());
  if (type.empty() || type == "message") {
    const Role role = read_role(item["role"]);
    if (role != Role::kAssistant) messages.push_back({.role = role});
    ChatMessage& message = role == Role::kAssistant ? assistant_turn(messages) : messages.back();
    add_paragraph(read_content(item["content"]), message.content);
  } else if (type == "reasoning") {
    add_paragraph(read_content(item["content"] | item["summary"]), assistant_turn(messages).reasoning);
  } else if (type == "function_call") {
    assistant_turn(messages).calls.push_back({call_id, function_name(item), std::string(item["arguments"].text())});
  } else if (type == "custom_tool_call") {
    assistant_turn(messages).calls.push_back({call_id, function_name(item), custom_arguments(item["input"].text())});
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    messages.push_back({.role = Role::kTool, .content = read_content(item["output"]), .call_id = call_id});
  } else {
    item["type"].refuse_value("send messages, reasoning, tool calls and their outputs");
  }
}

// Tools of other types are those that the provider would run, such as web_search. The model is not told of them.
void read_tool(const Field& tool, const std::string& space, Conversation& chat, std::vector<ToolAlias>& aliases) {
  const std::string_view type = tool["type"].required().text();
  if (type == "namespace" && space.empty()) {
    const std::string name = tool["name"].name();
    tool["tools"].for_each([&](const Field& member) { read_tool(member, name, chat, aliases); });
  } else if (const bool custom = type == "custom"; custom || type == "function") {
    const std::string name = tool["name"].name(), function = function_name(space, name);
    std::string description(tool["description"].text());
    if (const Field grammar = tool["format"]["definition"]; grammar.present()) {
      add_paragraph("The input follows this grammar:", description);
      add_paragraph(grammar.text(), description);
    }
    chat.tools.push_back({function, std::move(description), custom ? kCustomParameters : tool["parameters"].json()});
    if (custom || !space.empty()) aliases.push_back({function, space, name, custom});
  }
}

void read_response(const Field& body, Task& task) {
  for (const char* stored : {"previous_response_id", "conversation", "prompt"}) {
    if (body[stored].present()) body[stored].refuse("needs stored state, and this server keeps none; send all input");
  }
  if (body["background"].flag() == true) body["background"].refuse("is not supported; use stream");

  Conversation& chat = task.prompt.emplace<Conversation>();
  if (const std::string_view instructions = body["instructions"].text(); !instructions.empty()) {
    chat.messages.push_back({.role = Role::kSystem, .content = std::string(instructions)});
  }
  if (const Field input = body["input"]; input.is_list()) {
    input.for_each([&](const Field& item) { read_item(item, chat.messages); });
  } else {
    chat.messages.push_back({.content = std::string(input.required().text())});
  }

  std::vector<ToolAlias> aliases;
  body["tools"].for_each([&](const Field& tool) { read_tool(tool, "", chat, aliases); });
  if (const Field choice = body["tool_choice"]; choice.is_text() || !choice.present()) {
    chat.tool_choice = read_tool_choice(choice);
  } else {
    chat.tool_choice = ToolChoice::kNamed;
    chat.named_tool = function_name(choice);
  }
  chat.parallel_calls = body["parallel_tool_calls"].flag().value_or(true);

  const Field format = body["text"]["format"];
  chat.response_schema = read_response_schema(format, format["schema"]);
  read_effort(body["reasoning"]["effort"], chat);
  read_settings(body, body["max_output_tokens"], task);
  task.writer = make_responses_writer(body, std::move(aliases));
}

}  // namespace

const Api kResponsesApi{read_response, write_openai_error, true};

}  // namespace plimsoll::server
