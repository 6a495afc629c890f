#pragma once

#include "model/needs.h"
#include "model/reader/heads.h"
#include "model/reader/layer.h"
#include "model/step.h"

namespace plimsoll::modeling {

// Grouped-query attention.
struct Gqa {
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;
  float score_scale = 0;
  uint32_t window = 0;  // how many rows a token sees, its own included, or 0 for all
  uint32_t rope = 0;
  bool bidirectional = false;
  // If so, `query` gives each head's query and then its gate, whose sigmoid multiplies the head's result.
  bool gated = false;
  bool normed_values = false;            // each head by an RMS norm without gains
  bool normed_queries_and_keys = false;  // the same
  StoredMatrix query, key, output;
  StoredMatrix value;  // if not present, the values are the keys before their norm and rotation
  StoredMatrix query_bias, key_bias, value_bias, output_bias;  // optional
  StoredMatrix query_norm, key_norm;  // optional; as wide as one head, or as the whole projection
  StoredMatrix gate;           // optional: its sigmoid multiplies the results, with a value for each head or each value
  bool softplus_gate = false;  // if so, its softplus does
  StoredMatrix sinks;          // optional

  struct Scratch {
    DeviceFloats queries, keys, values, attended, gates;
  };

  void needs(Needs& needs) const;
  Scratch carve(ScratchArena& arena) const;
  Status run(const Step& step, const Scratch& scratch) const;
  void store(const Step& step, const Scratch& scratch) const;

  // The part of run() that follows the projections, for a block that makes them in its own way.
  void attend(const Step& step, const Scratch& scratch) const;
  // What comes before and after attention itself, for a block that attends in its own way.
  void project(const Step& step, const Scratch& scratch) const;
  Attention finish_projections(const Step& step, const Scratch& scratch) const;
  void project_results(const Step& step, const Scratch& scratch) const;
};

enum class QueryKeyNorm : uint8_t { kNone, kPerHead, kWholeProjection };

enum class AttentionBias : uint8_t {
  kAsConfigured,  // on all four projections if attention_bias says so; in a GGUF, wherever there is one
  kAsConfiguredButOutput,
  kQueryKeyValue,  // always on those three
  kUnlessConfiguredOff,
};

struct KvShape {
  uint32_t heads, head_size;
  uint32_t query_heads = 0;  // if those differ too
};

struct GqaOptions {
  QueryKeyNorm norm = QueryKeyNorm::kNone;
  AttentionBias bias = AttentionBias::kAsConfigured;
  bool gated = false;
  bool values_from_keys = false;
  bool fused = false;            // whether one matrix must hold the three projections; any file may have them so
  std::optional<KvShape> shape;  // in a family where it differs by layer
};

// The heads and their sizes, without any tensor.
Gqa read_gqa_geometry(const Layer& layer, const std::optional<KvShape>& shape = {});

Gqa read_gqa(const Layer& layer, const GqaOptions& options = {});

}  // namespace plimsoll::modeling
