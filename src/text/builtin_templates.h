// Chat templates for the chat models that are published without one.
#pragma once

#include <optional>
#include <string_view>

#include "formats/catalogue.h"
#include "text/tokenizer.h"

namespace plimsoll {

// Nothing unless the files show the model to be one of those, so that a base model gets none.
std::optional<std::string_view> builtin_template(const Catalogue& catalogue, const Tokenizer& tokenizer);

}  // namespace plimsoll
