// What Qwen's models with delta nets have in common.
#pragma once

#include "model/blocks/moe.h"

namespace plimsoll::modeling {

uint32_t read_qwen_rotated_size(Settings& settings, uint32_t width);

// Whether the layer is a delta net. In config.json the others have one of these names.
bool is_qwen_recurrent(const Layer& layer, std::initializer_list<std::string_view> others = {"full_attention"});

// With a gated shared expert.
Moe read_qwen_experts(const Layer& layer, bool renormalize);

}  // namespace plimsoll::modeling
