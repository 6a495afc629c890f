#pragma once

#include <functional>

#include "plimsoll/bytes.h"
#include "plimsoll/result.h"
#include "text/jinja/syntax.h"
#include "text/jinja/value.h"
#include "text/marked_text.h"

namespace plimsoll::jinja {

// Values exist only while a rendering runs, so it calls `set_variables` with the mapping to fill.
// The more `messages` there are, the more steps it may take.
Result<MarkedText> render(const Program& program, Bytes most_output, uint64_t messages,
                          const std::function<void(const Value& variables)>& set_variables);

}  // namespace plimsoll::jinja
