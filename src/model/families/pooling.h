#pragma once

#include "model/families/family.h"

namespace plimsoll::modeling {

// Finds whether it is an embedding model, and if so how it pools, and how long a text it takes.
void read_pooling(Settings& settings, const Family& family, ModelSpec& model);

}  // namespace plimsoll::modeling
