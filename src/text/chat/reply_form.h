// What a prompt leads the model to write.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "plimsoll/reply_parser.h"
#include "text/chat/call_syntax.h"
#include "text/chat/channels.h"
#include "text/grammar/grammar.h"
#include "text/grammar/json_rules.h"

namespace plimsoll {

enum class Reasoning : uint8_t { kNone, kPossible, kOpen };  // kOpen: the prompt has begun it

enum class Answer : uint8_t {
  kFree,
  kJson,
  kText,          // fits a pattern or is one of some choices; line breaks before it are no part of it
  kTextWithLines  // the same, but it may itself begin with a line break
};

// A tool that the reply may call, with the types by which a tagged syntax reads its parameters.
class CallableTool {
 public:
  explicit CallableTool(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  // A key has no line break. "" stands for any other key.
  void add_parameter(std::string_view key, JsonTypes types);
  JsonTypes types_of(std::string_view key) const;
  size_t heap_bytes() const { return sizeof(*this) + name_.capacity() + parameters_.capacity(); }

 private:
  std::string name_;
  std::string parameters_;  // for each, a byte of types, the key and a line break
};

// A text that begins the calls.
struct CallOpening {
  std::string_view text;
  bool is_bare = false;  // see CallSyntax::bare_heads
  bool only_first = false;
};

struct ReplyForm {
  Reasoning reasoning = Reasoning::kNone;
  const ReasoningSyntax* reasoning_syntax = reasoning_syntaxes().data();
  const CallSyntax* calls = nullptr;  // if there may be any
  Answer answer = Answer::kFree;
  const ChannelFormat* channels = nullptr;  // if the reply is several messages
  bool answer_is_open = false;              // the prompt has begun it
  StructureTokens structure;
  std::vector<std::string> stop;
  std::function<bool(Token)> ends_reply;

  // Making the grammar fills in these.
  std::vector<CallableTool> tools;
  std::vector<CallOpening> openings;
  StateId calls_start = kDeadState;  // takes an opening and the calls after it; dead if reasoning cannot end in them
};

// The parser counts on the reply keeping to the grammar of the same form, if that has one.
ReplyParser make_reply_parser(ReplyForm form, std::shared_ptr<const Grammar> grammar);

}  // namespace plimsoll
