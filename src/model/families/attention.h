#pragma once

#include <cstdint>

#include "model/families/family.h"

namespace plimsoll::families {

inline constexpr Name kHeads{"attention.head_count", "num_attention_heads"};

enum class QueryKeyNorm : uint8_t { kNone, kPerHead, kWholeProjection };

enum class AttentionBias : uint8_t {
  kAsConfigured,  // on all four projections if attention_bias says so; in a GGUF, wherever there is one
  kAsConfiguredButOutput,
  kQueryKeyValue,  // always on those three
};

struct GqaOptions {
  QueryKeyNorm norm = QueryKeyNorm::kNone;
  AttentionBias bias = AttentionBias::kAsConfigured;
};

uint32_t read_head_size(Settings& settings, uint32_t width);

GqaSpec read_gqa(const Layer& layer, const GqaOptions& options = {});

}  // namespace plimsoll::families
