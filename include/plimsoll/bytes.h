#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "plimsoll/result.h"

namespace plimsoll {

// An amount of memory. Sums and products that overflow stick at `max()`, which no limit admits;
// differences stop at zero.
class Bytes {
 public:
  constexpr Bytes() = default;
  constexpr explicit Bytes(uint64_t count) : count_(count) {}
  static constexpr Bytes max() { return Bytes(std::numeric_limits<uint64_t>::max()); }

  constexpr uint64_t count() const { return count_; }
  constexpr bool overflowed() const { return *this == max(); }
  constexpr auto operator<=>(const Bytes&) const = default;

  friend constexpr Bytes operator+(Bytes a, Bytes b) {
    uint64_t sum = 0;
    return __builtin_add_overflow(a.count_, b.count_, &sum) ? max() : Bytes(sum);
  }
  friend constexpr Bytes operator*(Bytes a, uint64_t times) {
    return times != 0 && a.count_ > max().count_ / times ? max() : Bytes(a.count_ * times);
  }
  friend constexpr Bytes operator-(Bytes a, Bytes b) { return a > b ? Bytes(a.count_ - b.count_) : Bytes(); }
  constexpr Bytes& operator+=(Bytes other) { return *this = *this + other; }
  constexpr Bytes& operator-=(Bytes other) { return *this = *this - other; }

  constexpr Bytes rounded_up(uint64_t multiple) const {
    return *this + Bytes((multiple - count_ % multiple) % multiple);
  }

 private:
  uint64_t count_ = 0;
};

constexpr Bytes KiB(uint64_t count) { return Bytes(1ULL << 10) * count; }
constexpr Bytes MiB(uint64_t count) { return Bytes(1ULL << 20) * count; }
constexpr Bytes GiB(uint64_t count) { return Bytes(1ULL << 30) * count; }

// "1.50 GiB", "812.0 MiB", "96 B".
std::string to_string(Bytes bytes);

// Reads "6GiB", "6G" (both binary), "6.5GB" (decimal), "512 mib", a plain byte count, or "80%" of `whole`.
Result<Bytes> parse_size(std::string_view text, Bytes whole);

}  // namespace plimsoll
