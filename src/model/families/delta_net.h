#pragma once

#include "model/families/family.h"

namespace plimsoll::families {

DeltaNetSpec read_delta_net(const Layer& layer);

}  // namespace plimsoll::families
