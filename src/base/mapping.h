#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "plimsoll/bytes.h"

namespace plimsoll {

// Zeroed, page-aligned memory straight from the kernel, and straight back to it: what is released leaves the resident
// set at once, and no allocator fragments or keeps it.
class Mapping {
 public:
  // What a mapping of `size` can have resident.
  static Bytes cost(Bytes size);
  static Result<Mapping> create(Bytes size);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept : memory_(std::exchange(other.memory_, {})) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(memory_, other.memory_);
    return *this;
  }
  ~Mapping();

  // Moves the first `size` bytes, a whole number of pages, into a mapping of their own.
  Mapping split_off(Bytes size);

  std::byte* data() const { return memory_.data(); }
  std::span<std::byte> bytes() const { return memory_; }
  Bytes size() const { return Bytes(memory_.size()); }

 private:
  explicit Mapping(std::span<std::byte> memory) : memory_(memory) {}

  std::span<std::byte> memory_;
};

}  // namespace plimsoll
