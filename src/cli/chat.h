#pragma once

#include "cli/arguments.h"

namespace plimsoll::cli {

// Chats on the terminal that standard input is, until the user leaves.
Status chat(const Arguments& arguments);

}  // namespace plimsoll::cli
