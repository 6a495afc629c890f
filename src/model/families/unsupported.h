// What would run, since every tensor has its shape, and give other results than its makers'.
#pragma once

#include "model/families/family.h"

namespace plimsoll::modeling {

// Refuses a file that only goes with a model: a draft, an adapter, a vision projector.
Status refuse_accessory(const Catalogue& catalogue);

// Refuses the settings that change the arithmetic and that `model`, which has its trunk, does not hold.
void refuse_unread_settings(const Catalogue& catalogue, Settings& settings, const Family& family,
                            const ModelSpec& model);

}  // namespace plimsoll::modeling
