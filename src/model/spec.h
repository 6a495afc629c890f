// A model as data: everything that planning and the forward pass need, whatever file it came from.
// An optional tensor that the model lacks is not `present()`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "formats/catalogue.h"
#include "formats/stored_matrix.h"
#include "kernels/rope_style.h"

namespace plimsoll {

struct RopeSpec {
  RopeStyle style = RopeStyle::kHalves;
  std::vector<float> frequencies;  // radians per position for each rotated pair, with the config's scaling applied
  StoredMatrix divisors;           // optional: GGUF's rope_freqs, which divide those frequencies once loaded
  float magnitude = 1;             // multiplies cos and sin
};

// Grouped-query attention.
struct GqaSpec {
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;
  float score_scale = 0;
  StoredMatrix query, key, value, output;
  StoredMatrix query_bias, key_bias, value_bias, output_bias;  // optional
  StoredMatrix query_norm, key_norm;  // optional; as wide as one head, or as the whole projection
};

struct DenseSpec {
  StoredMlp mlp;
};

// Softmax over the router's logits, then the best `experts_used`.
struct MoeSpec {
  StoredMatrix router;
  std::vector<StoredMlp> experts;  // all of one shape, and of one type per projection
  uint32_t experts_used = 0;
  bool renormalize = false;
  std::optional<StoredMlp> shared;  // applied to every token, with weight 1
};

struct LayerSpec {
  StoredMatrix attention_norm;
  std::variant<GqaSpec> attention;
  StoredMatrix feed_forward_norm;
  std::variant<DenseSpec, MoeSpec> feed_forward;
};

struct ModelSpec {
  std::string family;  // as GGUF names it
  uint32_t width = 0;
  uint32_t vocabulary = 0;   // rows of the embedding and the head
  uint32_t max_context = 0;  // the longest context that the model supports
  float norm_epsilon = 0;
  float embedding_scale = 1;
  float residual_scale = 1;  // multiplies each branch before it is added
  float logit_divisor = 1;
  RopeSpec rope;
  StoredMatrix embedding, final_norm;
  StoredMatrix head;  // not present when it is tied to the embedding
  std::vector<LayerSpec> layers;
};

// Checks every tensor's presence, type and shape, and refuses any setting that would change the result and that the
// forward pass lacks.
Result<ModelSpec> describe_model(const Catalogue& catalogue);

}  // namespace plimsoll
