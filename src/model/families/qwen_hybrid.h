// What Qwen's models with delta nets have in common.
#pragma once

#include "model/blocks/moe.h"
#include "model/families/family.h"

namespace plimsoll::modeling {

uint32_t read_qwen_rotated_size(Settings& settings, uint32_t width);

// Whether the layer is a delta net. In config.json the others have one of these names.
bool is_qwen_recurrent(const Layer& layer, std::initializer_list<std::string_view> others = {"full_attention"});

// With a gated shared expert.
Moe read_qwen_experts(const Layer& layer, bool renormalize);

// A checkpoint keeps its draft layer, and what surrounds that, in a module of their own.
Layer qwen_draft_layer(const Layer& after_trunk);
std::string qwen_draft_path(const Layer& layer, Name name);
// All but the sublayers and the readout.
DraftSpec read_qwen_draft_inputs(const Layer& layer, uint32_t streams);

}  // namespace plimsoll::modeling
