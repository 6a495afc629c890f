#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace plimsoll {

// The instruction sets that this CPU has and the kernels were built for, best first.
std::vector<std::string_view> instruction_sets();

// The one that the kernels run on: the best, until another is chosen.
std::string_view instruction_set();

// Whether it has fused multiply-add. All that have give the same bits.
bool fuses_products();

// For tests and benchmarks, while no kernel runs. False if the name is none of instruction_sets().
bool use_instruction_set(std::string_view name);

}  // namespace plimsoll
