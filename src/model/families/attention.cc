#include "model/families/attention.h"

#include <cmath>

namespace plimsoll::families {
namespace {

constexpr uint32_t kHeadSizeStep = 16;
constexpr uint32_t kMostHeadSize = 256;

constexpr Name kKvHeads{"attention.head_count_kv", "num_key_value_heads"};
constexpr Name kHeadSize{"attention.key_length", "head_dim"};

constexpr Name kQuery{"attn_q", "self_attn.q_proj"};
constexpr Name kKey{"attn_k", "self_attn.k_proj"};
constexpr Name kValue{"attn_v", "self_attn.v_proj"};
constexpr Name kFused{"attn_qkv", "self_attn.qkv_proj"};
constexpr Name kOutput{"attn_output", "self_attn.o_proj"};

uint32_t result_width(const GqaSpec& gqa) { return gqa.heads * gqa.head_size; }
uint32_t query_width(const GqaSpec& gqa) { return result_width(gqa) * (gqa.gated ? 2 : 1); }
uint32_t kv_width(const GqaSpec& gqa) { return gqa.kv_heads * gqa.head_size; }

StoredMatrix stretch_of(const StoredMatrix& vector, uint32_t first, uint32_t length) {
  if (!vector.present()) return {};
  return {vector.type, 1, length, vector.file, vector.offset + row_bytes(vector.type, first)};
}

StoredMatrix read_bias(const Layer& layer, Name projection, uint32_t length, bool required) {
  const std::string path = layer.bias(projection);
  const bool wanted = required || (layer.settings.is_gguf() && layer.tensors.has(path));
  return wanted ? layer.tensors.vector(path, length) : StoredMatrix{};
}

void read_separate_projections(const Layer& layer, bool biased, GqaSpec& gqa) {
  gqa.query = layer.tensors.matrix(layer.weight(kQuery), query_width(gqa), layer.width);
  gqa.key = layer.tensors.matrix(layer.weight(kKey), kv_width(gqa), layer.width);
  gqa.value = layer.tensors.matrix(layer.weight(kValue), kv_width(gqa), layer.width);
  gqa.query_bias = read_bias(layer, kQuery, query_width(gqa), biased);
  gqa.key_bias = read_bias(layer, kKey, kv_width(gqa), biased);
  gqa.value_bias = read_bias(layer, kValue, kv_width(gqa), biased);
}

void read_fused_projections(const Layer& layer, bool biased, GqaSpec& gqa) {
  const uint32_t first_key = query_width(gqa);
  const uint32_t first_value = first_key + kv_width(gqa);
  const uint32_t rows = first_value + kv_width(gqa);
  const StoredMatrix fused = layer.tensors.matrix(layer.weight(kFused), rows, layer.width);
  gqa.query = fused.slice(0, query_width(gqa));
  gqa.key = fused.slice(first_key, kv_width(gqa));
  gqa.value = fused.slice(first_value, kv_width(gqa));
  const StoredMatrix bias = read_bias(layer, kFused, rows, biased);
  gqa.query_bias = stretch_of(bias, 0, query_width(gqa));
  gqa.key_bias = stretch_of(bias, first_key, kv_width(gqa));
  gqa.value_bias = stretch_of(bias, first_value, kv_width(gqa));
}

void read_norms(const Layer& layer, QueryKeyNorm norm, GqaSpec& gqa) {
  if (norm == QueryKeyNorm::kNone) return;
  const bool per_head = norm == QueryKeyNorm::kPerHead;
  gqa.query_norm = layer.tensors.norm(layer.weight({"attn_q_norm", "self_attn.q_norm"}),
                                      per_head ? gqa.head_size : query_width(gqa));
  gqa.key_norm =
      layer.tensors.norm(layer.weight({"attn_k_norm", "self_attn.k_norm"}), per_head ? gqa.head_size : kv_width(gqa));
}

}  // namespace

uint32_t read_head_size(Settings& settings, uint32_t width) {
  const uint32_t size =
      settings.has(kHeadSize) ? settings.count(kHeadSize, kMostWidth) : width / settings.count(kHeads, kMostHeads);
  if (size > 0 && size <= kMostHeadSize && size % kHeadSizeStep == 0) return size;
  settings.refuse("the head size ({}, or else the width over {}) is {}, but must be a multiple of {} up to {}",
                  settings.key(kHeadSize), settings.key(kHeads), size, kHeadSizeStep, kMostHeadSize);
  return kHeadSizeStep;
}

uint32_t read_rotated_part(Settings& settings, uint32_t width, double default_share) {
  constexpr uint32_t kStep = 8;
  const uint32_t head_size = read_head_size(settings, width);
  double share = default_share;
  for (const std::string_view key : {"partial_rotary_factor", "rope_parameters.partial_rotary_factor",
                                     "rope_parameters.hybrid.partial_rotary_factor"}) {
    share = settings.positive_or({"", key}, share);
  }
  const double size = settings.is_gguf() ? settings.count({"rope.dimension_count", ""}, head_size) : head_size * share;
  if (size >= kStep && size <= head_size && static_cast<uint32_t>(size) % kStep == 0)
    return static_cast<uint32_t>(size);
  settings.refuse("{} asks to rotate {} values of each head, but that must be a multiple of {} up to {}",
                  settings.key({"rope.dimension_count", "partial_rotary_factor"}), size, kStep, head_size);
  return kStep;
}

GqaSpec read_gqa_geometry(const Layer& layer) {
  Settings& settings = layer.settings;
  GqaSpec gqa;
  gqa.heads = settings.count(kHeads, kMostHeads);
  gqa.kv_heads = settings.count_or(kKvHeads, kMostHeads, gqa.heads);
  gqa.head_size = read_head_size(settings, layer.width);
  gqa.score_scale = static_cast<float>(1 / std::sqrt(gqa.head_size));
  if (gqa.heads % gqa.kv_heads != 0) {
    settings.refuse("{} is {}, which is not a multiple of {}, {}", settings.key(kHeads), gqa.heads,
                    settings.key(kKvHeads), gqa.kv_heads);
  }
  settings.require_neutral({"attention.value_length", ""}, gqa.head_size, "values of another size than keys");
  return gqa;
}

bool is_layer_marked(const Layer& layer, std::string_view marked, std::string_view other, bool by_default) {
  constexpr Name kKinds{"", "layer_types"};
  if (!layer.settings.has(kKinds)) return by_default;
  const StringList kinds = layer.settings.strings(kKinds);
  if (layer.index >= kinds.size()) {
    layer.settings.refuse("{} has {} entries, which is fewer than the layers", layer.settings.key(kKinds),
                          kinds.size());
    return by_default;
  }
  const std::string_view kind = kinds[layer.index];
  if (kind != marked && kind != other) {
    layer.settings.refuse("{} has \"{}\", but this family's layers are {} or {}", layer.settings.key(kKinds),
                          printable(kind), marked, other);
  }
  return kind == marked;
}

GqaSpec read_gqa(const Layer& layer, const GqaOptions& options) {
  GqaSpec gqa = read_gqa_geometry(layer);
  gqa.gated = options.gated;
  const bool always = options.bias == AttentionBias::kQueryKeyValue;
  const bool configured =
      !always && layer.settings.flag_or({"", "attention_bias"}, options.bias == AttentionBias::kUnlessConfiguredOff);
  if (layer.tensors.has(layer.weight(kFused))) {
    read_fused_projections(layer, always || configured, gqa);
  } else {
    read_separate_projections(layer, always || configured, gqa);
  }
  gqa.output = layer.tensors.matrix(layer.weight(kOutput), layer.width, result_width(gqa));
  gqa.output_bias =
      read_bias(layer, kOutput, layer.width, configured && options.bias != AttentionBias::kAsConfiguredButOutput);
  read_norms(layer, options.norm, gqa);
  return gqa;
}

}  // namespace plimsoll::families
