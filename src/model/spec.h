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

// In grouped-query attention, the pairs are the first values of each head, and may be fewer than fill it.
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

// Scores the rows of the context for a token, so that attention can take only the best (DeepSeek Sparse Attention).
// Its queries and its one key start with MlaSpec::rotated_size rotated values.
struct IndexerSpec {
  static constexpr float kNormEpsilon = 1e-6F;

  uint32_t heads = 0;
  uint32_t head_size = 0;
  RopeStyle rope_style = RopeStyle::kPairs;
  StoredMatrix query;  // of the compressed query
  StoredMatrix key, key_norm, key_norm_bias;
  StoredMatrix head_weights;
};

// Multi-head latent attention. A token keeps one latent row and one rotated key, for all heads.
struct MlaSpec {
  uint32_t heads = 0;
  uint32_t latent_size = 0;
  uint32_t plain_size = 0;  // a head's query is this many values, then the rotated ones
  uint32_t rotated_size = 0;
  uint32_t value_size = 0;
  float score_scale = 0;
  StoredMatrix query_down, query_norm;  // optional: they compress the input of `query`
  StoredMatrix query;
  StoredMatrix latent, latent_norm;  // `latent` gives the latent row, then the rotated key
  // Either the first two or the third. For each head in turn:
  StoredMatrix key_absorb;    // latent_size rows, which take a plain query into the latent space
  StoredMatrix value_up;      // value_size rows
  StoredMatrix key_value_up;  // plain_size rows, which are key_absorb's transposed; then value_up's
  StoredMatrix output;
  // How many rows a token attends to, or 0 for all. Without an indexer, a layer takes those of the last one below.
  uint32_t top_k = 0;
  std::optional<IndexerSpec> indexer;
};

struct DenseSpec {
  StoredMlp mlp;
};

enum class RouterScore : uint8_t { kSoftmax, kSigmoid };

// The router's logits become scores, and the best `experts_used` are weighted by theirs.
struct MoeSpec {
  StoredMatrix router;
  std::vector<StoredMlp> experts;  // all of one shape, and of one type per projection
  uint32_t experts_used = 0;
  bool renormalize = false;
  std::optional<StoredMlp> shared;  // applied to every token, with weight 1
  RouterScore score = RouterScore::kSoftmax;
  StoredMatrix choice_bias;  // optional: added to the scores for choosing, but never part of a weight
  // Experts come only from the best `groups_used` of `groups` equal runs. A group is as good as its best expert under
  // softmax, and as its best two together under sigmoid.
  uint32_t groups = 1;
  uint32_t groups_used = 1;
  float weight_scale = 1;
};

struct LayerSpec {
  StoredMatrix attention_norm;
  std::variant<GqaSpec, MlaSpec> attention;
  StoredMatrix feed_forward_norm;
  std::variant<DenseSpec, MoeSpec> feed_forward;
};

// The layer for multi-token prediction (MTP). From the trunk's state at one token and the embedding of the next, it
// guesses the token after that. It uses the trunk's embedding and head.
struct DraftSpec {
  StoredMatrix embedding_norm, state_norm;
  StoredMatrix join;  // takes the two normed halves, embedding first
  LayerSpec layer;
  StoredMatrix final_norm;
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
  StoredMatrix head;              // not present when it is tied to the embedding
  std::vector<LayerSpec> layers;  // the trunk
  std::vector<std::string> warnings;

  std::optional<DraftSpec> draft;
  std::string why_no_draft;  // a clause, such as "the model has no MTP layer"
  bool drafting = false;     // whether the draft layer is loaded, cached and run; until then it costs nothing

  // The trunk, and while drafting the draft layer after it.
  uint32_t layer_count() const { return static_cast<uint32_t>(layers.size()) + (drafting ? 1 : 0); }
  const LayerSpec& layer(uint32_t index) const { return index < layers.size() ? layers[index] : draft->layer; }
};

// `spec` has a draft layer.
inline ModelSpec with_draft_layer(ModelSpec spec) {
  spec.drafting = true;
  return spec;
}

// Checks every tensor's presence, type and shape, and refuses any setting that would change the result and that the
// forward pass lacks.
Result<ModelSpec> describe_model(const Catalogue& catalogue);

}  // namespace plimsoll
