#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "base/function_ref.h"

namespace plimsoll {

// A 128-bit hash of a chain of pieces. It guards against accidents, not against forgery.
struct Digest {
  uint64_t low = 0, high = 0;

  bool operator==(const Digest&) const = default;

  [[nodiscard]] Digest then_bytes(std::span<const std::byte> piece) const;
  // The same for a piece that comes in parts, up to an empty one.
  [[nodiscard]] Digest then_parts(FunctionRef<std::span<const std::byte>()> next_part) const;

  template <class... Values>
    requires(std::has_unique_object_representations_v<Values> && ...)
  [[nodiscard]] Digest then(const Values&... values) const {
    Digest digest = *this;
    ((digest = digest.then_bytes(std::as_bytes(std::span(&values, 1)))), ...);
    return digest;
  }
};

}  // namespace plimsoll
