// Fields that the three chat APIs take alike.
#pragma once

#include "server/api/api.h"

namespace plimsoll::server {

// Thinking, the template's arguments, the constraint and the stop strings.
void read_chat_settings(const Field& body, Conversation& chat);

// From a definition with name, description and strict.
Tool& add_tool(const Field& definition, std::string name, std::string parameters, Conversation& chat);

// "auto", "none" or "required".
ToolChoice read_tool_choice(const Field& choice);
// OpenAI's tool_choice and parallel_tool_calls. `name_of` gives the tool that an object in them names.
void read_openai_tool_choice(const Field& body, FunctionRef<std::string(const Field&)> name_of, Conversation& chat);

// Tools in the form of chat completions, with those two.
void read_function_tools(const Field& body, Conversation& chat);

// Tools that only their provider's models know. Agents add some unasked, such as web search, and work without them.
class ProviderTools {
 public:
  // Leaves the tool out, or refuses it if nobody offers such a tool without needing it.
  void add(const Field& type);
  // Refuses them if they are all that the model was to have.
  void finish(const Conversation& chat) const;

 private:
  std::optional<Field> first_;
};

}  // namespace plimsoll::server
