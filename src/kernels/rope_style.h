#pragma once

#include <cstdint>

namespace plimsoll {

// Which elements of a head are rotated together: (2i, 2i + 1), or (i, i + half the rotated width).
enum class RopeStyle : uint8_t { kPairs, kHalves };

}  // namespace plimsoll
