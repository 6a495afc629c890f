// Values as text: Python's `str`, `repr` and `json.dumps`.
#pragma once

#include <optional>

#include "text/jinja/value.h"

namespace plimsoll::jinja {

void print(TextBuffer& out, const Value& value);
void print_repr(TextBuffer& out, const Value& value);
// A string stays as it is.
Value stringify(const Value& value);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;  // one level of it; nothing keeps all on one line
  Text comma;
  Text colon;
};

void print_json(TextBuffer& out, const Value& value, const JsonStyle& style, int64_t depth = 0);

}  // namespace plimsoll::jinja
