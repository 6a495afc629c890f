#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/chat/json_stream.h"
#include "text/chat/reply_form.h"

namespace plimsoll {

// Adds text to the last event where that is of the same kind.
void add_event(ReplyEvent::Kind kind, std::string_view text, std::vector<ReplyEvent>& events);

// How much of `text` comes before `marker`, or before an ending that may become it.
size_t size_before(std::string_view text, std::string_view marker);

// Reads the rest of a reply once a call has been opened.
class CallParser {
 public:
  CallParser(const CallSyntax& syntax, ParameterTypes types) : syntax_(&syntax), types_(std::move(types)) {}

  // `text` is whole characters.
  void add(std::string_view text, std::vector<ReplyEvent>& events);
  void finish(std::vector<ReplyEvent>& events);
  uint32_t calls() const { return calls_; }

 private:
  enum class Place : uint8_t { kHead, kName, kJson, kKey, kString, kStringOrJson, kValueClose, kTail, kAgain };

  // These are false when they need more text.
  bool step(std::vector<ReplyEvent>& events);
  bool skip(std::string_view pattern, Place next);
  bool read_name(std::vector<ReplyEvent>& events);
  bool read_json(std::vector<ReplyEvent>& events);
  bool read_key(std::vector<ReplyEvent>& events);
  bool read_string(std::vector<ReplyEvent>& events);
  bool read_string_or_json(std::vector<ReplyEvent>& events);

  void begin_value(const std::string& key, bool marked_as_string, std::vector<ReplyEvent>& events);
  void end_call(std::vector<ReplyEvent>& events);

  const CallSyntax* syntax_;
  ParameterTypes types_;
  std::string text_;  // not yet read
  Place place_ = Place::kHead;
  uint32_t calls_ = 0;
  bool in_call_ = false;
  std::string tool_;
  JsonStream json_;
  bool has_member_ = false;
  std::string lead_;  // the comma and the key before the value in hand
  JsonTypes value_types_ = 0;
};

}  // namespace plimsoll
