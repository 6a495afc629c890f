// Loops that reach the machine's limits, for comparing the real kernels with.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace plimsoll {

// Reads every byte; the size is a multiple of 4,096. The result only keeps the loop from being optimised away.
int32_t stream_through(std::span<const std::byte> memory);

// Multiplies bytes in registers, and returns how many multiply-adds that was.
uint64_t spin_int8_products(uint64_t rounds);

}  // namespace plimsoll
