// BERT's way: the text is cleaned and cut at spaces and punctuation, and each word is spelled in the longest pieces.
#pragma once

#include <string_view>
#include <vector>

#include "text/tokenizer/token_table.h"

namespace plimsoll::tokenizing {

// In `vocabulary`, a piece that starts a word starts with a space. `text` is valid UTF-8.
void append_word_pieces(const TokenTable& vocabulary, const WordPieceOptions& options, std::string_view text,
                        std::vector<Token>& out);

}  // namespace plimsoll::tokenizing
