#pragma once

#include <string_view>

#include "plimsoll/bytes.h"
#include "plimsoll/result.h"
#include "text/jinja/syntax.h"

namespace plimsoll::jinja {

// Fills an empty program.
Status parse(std::string_view source, Program& program);

// An upper bound on the heap that a program holds.
Bytes heap_bytes(const Program& program);

}  // namespace plimsoll::jinja
