#pragma once

#include <string_view>

#include "base/json_writer.h"
#include "plimsoll/request.h"

namespace plimsoll::cli {

// A writer to standard output.
JsonWriter json_printer();
// Prints an object on a line of its own.
void print_object(FunctionRef<void(JsonWriter&)> write_members);

// As finish_reason spells it.
std::string_view name_of(Finish finish);

}  // namespace plimsoll::cli
