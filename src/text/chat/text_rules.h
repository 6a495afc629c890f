// Grammar for the free text of a reply, and for the markers in it.
#pragma once

#include <span>
#include <string_view>

#include "text/grammar/builder.h"

namespace plimsoll {

// A pattern of a CallSyntax.
StateId syntax_pattern(GrammarBuilder& builder, std::string_view pattern, StateId next);

// Any bytes up to the first of the markers, and then what follows that one. `exit` may be taken at any point. `start`
// is a placeholder for the result, so that what follows a marker can lead back to it.
StateId text_until(GrammarBuilder& builder, StateId start, std::span<const GrammarBuilder::Word> markers, StateId exit);

// Any white space, then one of the markers, or else a text that `unmarked` allows. See GrammarBuilder::unless().
StateId first_in_text(GrammarBuilder& builder, std::span<const GrammarBuilder::Word> markers, StateId unmarked);

}  // namespace plimsoll
