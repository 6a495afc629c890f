#pragma once

#include <functional>

#include "plimsoll/bytes.h"
#include "plimsoll/result.h"
#include "text/jinja/syntax.h"
#include "text/jinja/value.h"
#include "text/marked_text.h"

namespace plimsoll::jinja {

// Values exist only while a rendering runs, so it calls `set_variables` with the mapping to fill.
Result<MarkedText> render(const Program& program, Bytes most_output,
                          const std::function<void(const Value& variables)>& set_variables);

}  // namespace plimsoll::jinja
