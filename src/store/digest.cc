#include "store/digest.h"

#include <xxhash.h>

#include <array>

namespace plimsoll {

Digest Digest::then_bytes(std::span<const std::byte> piece) const {
  const XXH128_hash_t own = XXH3_128bits(piece.data(), piece.size());
  const std::array<uint64_t, 4> both{low, high, own.low64, own.high64};
  const XXH128_hash_t chained = XXH3_128bits(both.data(), sizeof(both));
  return {chained.low64, chained.high64};
}

}  // namespace plimsoll
