#pragma once

#include <string>
#include <string_view>

#include "text/tokenizer/unicode.h"

namespace plimsoll::tokenizing {

// What is done to the text between added tokens before it is split into words. The order does not matter.
struct Normalizer {
  bool composes = false;  // to NFC
  bool marks_spaces = false;
  bool prefixes_mark = false;  // only with marks_spaces

  // The result is `text` itself, or lies in `storage`.
  std::string_view apply(std::string_view text, std::string& storage) const {
    if (composes) text = storage = to_nfc(text);
    if (marks_spaces) text = storage = mark_spaces(text, prefixes_mark);
    return text;
  }
};

}  // namespace plimsoll::tokenizing
