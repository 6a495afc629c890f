// The sizes of attention's heads, which its blocks and the RoPE both depend on.
#pragma once

#include "model/reader/settings.h"

namespace plimsoll::modeling {

inline constexpr Name kHeads{"attention.head_count", "num_attention_heads"};
inline constexpr Name kKvHeads{"attention.head_count_kv", "num_key_value_heads"};

uint32_t read_head_size(Settings& settings, uint32_t width);
// In a family that has several sizes.
uint32_t read_head_size(Settings& settings, Name name);

// How many values of each head rotate, in a family that rotates only some.
uint32_t read_rotated_part(Settings& settings, uint32_t width, double default_share);

}  // namespace plimsoll::modeling
