#pragma once

#include <cstdint>

namespace plimsoll {

// Raised by any change that alters a bit of the logits or of the context, so that no older result is taken from disk.
inline constexpr uint32_t kArithmeticVersion = 3;

}  // namespace plimsoll
