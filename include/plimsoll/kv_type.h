#pragma once

#include <cstdint>

namespace plimsoll {

// How keys and values are stored. F32 doubles their memory, and is meant for checks against other implementations.
enum class KvType : uint8_t { kF16, kF32 };

}  // namespace plimsoll
