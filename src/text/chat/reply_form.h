// What a prompt leads the model to write.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "text/chat/call_syntax.h"
#include "text/chat/reply_parser.h"
#include "text/grammar/grammar.h"
#include "text/grammar/json_rules.h"

namespace plimsoll {

enum class Reasoning : uint8_t { kNone, kPossible, kOpen };  // kOpen: the prompt has begun it

// The parameters, by tool and name, that a tagged syntax must not read as plain strings. "" stands for any name.
using ParameterTypes = std::map<std::pair<std::string, std::string>, JsonTypes>;

struct ReplyForm {
  Reasoning reasoning = Reasoning::kNone;
  const CallSyntax* calls = nullptr;  // if there may be any
  bool json_answer = false;
  bool in_channels = false;     // see channels.h
  bool answer_is_open = false;  // the prompt has begun it
  StructureTokens structure;
  ParameterTypes parameter_types;
  std::vector<std::string> stop;
};

// The parser counts on the reply keeping to the grammar of the same form.
ReplyParser make_reply_parser(ReplyForm form);

}  // namespace plimsoll
