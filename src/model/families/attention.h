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
  kUnlessConfiguredOff,
};

struct GqaOptions {
  QueryKeyNorm norm = QueryKeyNorm::kNone;
  AttentionBias bias = AttentionBias::kAsConfigured;
  bool gated = false;
};

uint32_t read_head_size(Settings& settings, uint32_t width);

// How many values of each head rotate, in a family that rotates only some.
uint32_t read_rotated_part(Settings& settings, uint32_t width, double default_share);

// The heads and their sizes, without any tensor.
GqaSpec read_gqa_geometry(const Layer& layer);

// Whether layer_types calls the layer `marked` and not `other`; without that list, `by_default`.
bool is_layer_marked(const Layer& layer, std::string_view marked, std::string_view other, bool by_default);

GqaSpec read_gqa(const Layer& layer, const GqaOptions& options = {});

}  // namespace plimsoll::families
