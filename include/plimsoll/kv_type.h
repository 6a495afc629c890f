#pragma once

#include <cstdint>

namespace plimsoll {

// How keys and values are stored. F32 doubles their memory, and is meant for checks against other implementations.
enum class KvType : uint8_t { kF16, kF32, kQ8_0 };

struct KvTypes {
  KvType keys = KvType::kF16;  // also latent rows
  KvType values = KvType::kF16;
};

}  // namespace plimsoll
