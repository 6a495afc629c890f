#pragma once

#include <random>
#include <span>

#include "formats/weight_type.h"

namespace plimsoll {

// Random bytes, with each block drawn again until its values are finite and of moderate size. The type has no separate
// scales.
void draw_weights(std::mt19937& random, WeightType type, std::span<std::byte> blocks);

}  // namespace plimsoll
