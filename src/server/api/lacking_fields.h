#pragma once

#include "plimsoll/sampling.h"
#include "server/json_input.h"

namespace plimsoll::server {

// Refuses what other servers obey and this one cannot, where the value would change the reply. Many clients send every
// field that they know, with the value that switches it off.
void refuse_what_is_lacking(const Field& body, const Sampling& sampling);

}  // namespace plimsoll::server
