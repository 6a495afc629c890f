// Python's two kinds of format string, with widths, signs and precisions.
#pragma once

#include "text/jinja/builtins.h"
#include "text/jinja/value.h"

namespace plimsoll::jinja {

// `pattern % operands`
Value format_with_percents(const Text& pattern, const Value& operands);
// `pattern.format(arguments)`
Value format_with_braces(const Text& pattern, const CallArguments& arguments);

// To `places` decimals, with ties to even.
double round_to_places(double number, int64_t places);

}  // namespace plimsoll::jinja
