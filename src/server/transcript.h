#pragma once

#include <list>
#include <optional>
#include <string>

#include "plimsoll/bytes.h"
#include "plimsoll/request.h"

namespace plimsoll::server {

// A stretch of reasoning, a stretch of the answer, or one tool call.
struct Part {
  enum class Kind : uint8_t { kReasoning, kAnswer, kCall };

  Kind kind;
  uint32_t index;
  std::string name;         // of the tool
  std::string text;         // of a call, its arguments
  bool whole = false;       // of a call, that it was not cut short; to be read once the part is final
  uint32_t tokens_end = 0;  // how many tokens the reply had when the part last grew; likewise
};

struct Outcome {
  Finish finish = Finish::kCancelled;
  std::optional<Error> error;
  std::optional<std::string> stop_string;
  uint32_t cached_tokens = 0, reply_tokens = 0, reasoning_tokens = 0, calls = 0;
  double prefill_seconds = 0, decode_seconds = 0;
};

// A reply in no API's terms.
struct Transcript {
  std::list<Part> parts;  // only the last one grows
  Outcome outcome;
};

}  // namespace plimsoll::server
