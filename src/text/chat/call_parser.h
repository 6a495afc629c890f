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

// Matches any of the form's openings at the start of `text`, which `is_first` in the answer or not.
SyntaxMatch match_opening(const ReplyForm& form, std::string_view text, bool is_first);

struct FoundOpening {
  size_t at = 0;  // of the first opening, or of an ending that may become one, or else the text's size
  bool is_whole = false;
};
// Looks for the openings that count anywhere.
FoundOpening find_opening(const ReplyForm& form, std::string_view text);

// Reads the rest of a reply, from a whole opening on.
class CallParser {
 public:
  explicit CallParser(const ReplyForm& form) : form_(&form), syntax_(form.calls) {}

  // `text` is whole characters.
  void add(std::string_view text, std::vector<ReplyEvent>& events);
  // Only a model that ended its turn has finished a call that lacks its closing marker.
  void finish(bool turn_ended, std::vector<ReplyEvent>& events);
  uint32_t calls() const { return calls_; }

 private:
  enum class Place : uint8_t { kOpening, kHead, kName, kJson, kKey, kString, kStringOrJson, kValueClose, kBetween };

  // These are false when they need more text.
  bool step(std::vector<ReplyEvent>& events);
  bool skip(std::string_view pattern, Place next);
  bool read_opening();
  bool read_name(std::vector<ReplyEvent>& events);
  bool read_json(std::vector<ReplyEvent>& events);
  bool read_bare_keys(std::vector<ReplyEvent>& events);
  bool read_key(std::vector<ReplyEvent>& events);
  bool read_string(std::vector<ReplyEvent>& events);
  bool read_string_or_json(std::vector<ReplyEvent>& events);

  void begin_call(const CallableTool& tool, std::vector<ReplyEvent>& events);
  void begin_value(const std::string& key, bool marked_as_string, std::vector<ReplyEvent>& events);
  void end_call(std::vector<ReplyEvent>& events);

  const ReplyForm* form_;
  const CallSyntax* syntax_;
  std::string text_;  // not yet read
  Place place_ = Place::kOpening;
  uint32_t calls_ = 0;
  const CallableTool* tool_ = nullptr;  // of the call in hand
  JsonStream json_;
  BareKeysReader bare_keys_;
  bool has_member_ = false;
  std::string lead_;  // the comma and the key before the value in hand
  JsonTypes value_types_ = 0;
};

}  // namespace plimsoll
