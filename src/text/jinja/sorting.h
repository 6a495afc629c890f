#pragma once

#include "text/jinja/value.h"

namespace plimsoll::jinja {

// A new list of the items in the order of their keys, of which there is one each. Equal ones keep their order.
Value sorted(const Value& array, const Value& keys, bool descending);

}  // namespace plimsoll::jinja
