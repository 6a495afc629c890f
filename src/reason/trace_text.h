#pragma once

#include "base/function_ref.h"
#include "plimsoll/reason.h"

namespace plimsoll {

// A trace ends once its text is longer than this, so that the heap for it is known.
inline Bytes longest_trace_text(const ReasonSettings& settings) { return KiB(16) + Bytes(12) * settings.chunk_tokens; }

// Gives out a trace's tokens as Request::on_token was given them, until `take` returns false.
void replay(const Problem& problem, const Trace& trace, FunctionRef<bool(const ReplyToken&)> take);

}  // namespace plimsoll
