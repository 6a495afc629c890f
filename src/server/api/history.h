// A conversation's messages. Clients send all of them again with each turn, so an odd item that failed one request
// would fail all that follow. What cannot be read leaves a placeholder, and is refused only while it is new.
#pragma once

#include "plimsoll/conversation.h"
#include "server/json_input.h"

namespace plimsoll::server {

// A value that is not supported, and what to do about it.
struct Oddity {
  Field field;
  const char* remedy;
};

// The text of one message or one tool's result.
struct Content {
  Content() = default;
  explicit Content(const Field& content) { add(content); }

  // A string, a part, or a list of parts.
  void add(const Field& content);
  void add_part(const Field& part);
  void leave_out(const Field& type, const char* remedy);

  std::string text, reasoning;
  std::optional<Oddity> oddity;  // the first

 private:
  bool add_document(const Field& document);
  bool add_file(const Field& file);
};

class History {
 public:
  explicit History(Conversation& chat) : chat_(chat) {}

  ChatMessage& add(Role role, Content content);
  // A role that is not known speaks as the user, under its name.
  ChatMessage& add(const Field& role, Content content);
  ChatMessage& add_result(const Field& call_id, const Field& content);
  // The last message if it is the assistant's, or else a new one.
  ChatMessage& assistant_turn();

  // Takes the last message as the start of the answer if the body asks for that, or else `by_default`. Then refuses
  // what is odd in the newest user message.
  void finish(const Field& body, bool by_default);

 private:
  void continue_last_message(const Field& body, bool by_default);

  Conversation& chat_;
  bool has_turns_ = false;        // as against system messages only
  size_t newest_ = 0;             // the user's last message
  std::optional<Oddity> oddity_;  // in that one
};

void add_paragraph(std::string_view paragraph, std::string& text);
// A model may once have written a call with no name, or an endless one.
std::string past_tool_name(const Field& name);
// A custom tool takes free text, which the model writes as the parameter `input`.
std::string custom_arguments(const Field& input);

}  // namespace plimsoll::server
