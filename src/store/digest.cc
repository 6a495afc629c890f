#include "store/digest.h"

#define XXH_STATIC_LINKING_ONLY  // a hash's state on the stack
#include <xxhash.h>

#include <array>

namespace plimsoll {
namespace {

Digest chained(Digest digest, XXH128_hash_t piece) {
  const std::array<uint64_t, 4> both{digest.low, digest.high, piece.low64, piece.high64};
  const XXH128_hash_t hash = XXH3_128bits(both.data(), sizeof(both));
  return {hash.low64, hash.high64};
}

}  // namespace

Digest Digest::then_bytes(std::span<const std::byte> piece) const {
  return chained(*this, XXH3_128bits(piece.data(), piece.size()));
}

Digest Digest::then_parts(FunctionRef<std::span<const std::byte>()> next_part) const {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  for (auto part = next_part(); !part.empty(); part = next_part())
    XXH3_128bits_update(&state, part.data(), part.size());
  return chained(*this, XXH3_128bits_digest(&state));
}

}  // namespace plimsoll
