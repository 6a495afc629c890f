#pragma once

#include "text/tokenizer/description.h"
#include "text/tokenizer/json_node.h"

namespace plimsoll::tokenizing {

// Fills in the normalizer, the pre-tokenizer's steps and the alphabet from the top level of tokenizer.json.
Status read_pipeline(const JsonNode& root, Description& out);

}  // namespace plimsoll::tokenizing
