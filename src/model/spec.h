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

// Compressed convolutional attention (CCA). The joined queries and keys pass through two causal convolutions, and are
// then scaled to the length of a head of ones. The second half of a token's values comes from the token before.
struct CcaSpec {
  StoredMatrix channel_taps, channel_bias;  // a row of taps for each channel, oldest first
  StoredMatrix head_taps, head_bias;        // for each channel, the taps of every channel of its head
  StoredMatrix key_scales;                  // one for each KV head
  StoredMatrix delayed_value;               // GqaSpec::value gives the first half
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
  // If so, `query` gives each head's query and then its gate, whose sigmoid multiplies the head's result.
  bool gated = false;
  // How many rows a token sees, its own included, or 0 for all. Such a layer's rows are in the state block.
  uint32_t window = 0;
  StoredMatrix sinks;  // optional: for each head, a score that takes its share of the softmax and has no value
  std::optional<CcaSpec> cca;
};

// The gated delta net: a recurrent layer, which keeps one matrix for each value head in place of any rows.
struct DeltaNetSpec {
  uint32_t key_heads = 0;
  uint32_t value_heads = 0;
  uint32_t head_size = 0;
  // Whether neighbouring value heads share a key head, as in a checkpoint. In a GGUF they take the key heads in turn.
  bool grouped_heads = false;
  StoredMatrix input;  // the queries, the keys and then the values
  StoredMatrix taps;   // of their causal convolution: a row for each, oldest first
  // For each value head, the state is multiplied by exp(rate * softplus(step + step_bias)), and corrected by
  // sigmoid(strength) of its error.
  StoredMatrix strength, step, step_bias, rates;
  bool logarithmic_rates = false;  // whether `rates` holds log(-rate)
  StoredMatrix norm, gate, output;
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

// Experts with biases, which compute g * sigmoid(sharpness * g) * (u + 1) from a clamped gate g and up u.
struct ClampedExperts {
  float limit = 0;
  float sharpness = 0;
  // If so, an expert's `gate` and `up` are the two halves of one matrix whose rows are gate's and up's by turns.
  // `gate_bias` then serves all of it.
  bool interleaved = false;
  StoredMatrix gate_bias, up_bias, down_bias;  // a row for each expert
};

// A network between a router's first matrix and its logits, the last of which stands for no expert at all.
struct RouterNet {
  StoredMatrix carry_scale;  // optional: it multiplies the input of the layer below, which is added to this one's
  StoredMatrix norm;
  StoredMatrix first, first_bias, second, second_bias;  // each is followed by GELU
  StoredMatrix output;
};

// The router's logits become scores, and the best `experts_used` are weighted by theirs.
struct MoeSpec {
  StoredMatrix router;
  std::vector<StoredMlp> experts;  // all of one shape, and of one type per projection
  uint32_t experts_used = 0;
  bool renormalize = false;
  std::optional<StoredMlp> shared;  // applied to every token, by default with weight 1
  RouterScore score = RouterScore::kSoftmax;
  StoredMatrix choice_bias;  // optional: added to the scores for choosing, but never part of a weight
  // Experts come only from the best `groups_used` of `groups` equal runs. A group is as good as its best expert under
  // softmax, and as its best two together under sigmoid.
  uint32_t groups = 1;
  uint32_t groups_used = 1;
  float weight_scale = 1;
  StoredMatrix router_bias;  // optional
  StoredMatrix shared_gate;  // optional: one row, whose sigmoid is the shared expert's weight
  std::optional<ClampedExperts> clamped;
  std::optional<RouterNet> router_net;
};

// Optional: a row becomes (row + bias) * scale.
struct Rescaling {
  StoredMatrix bias, scale;
};

// What is done to the residual and to a block's result before they are added.
struct JoinSpec {
  Rescaling residual, branch;
};

struct LayerSpec {
  StoredMatrix attention_norm;
  std::variant<GqaSpec, MlaSpec, DeltaNetSpec> attention;
  StoredMatrix feed_forward_norm;
  std::variant<DenseSpec, MoeSpec> feed_forward;
  JoinSpec attention_join, feed_forward_join;
};

// The layer for multi-token prediction (MTP). From the trunk's state at one token and the embedding of the next, it
// guesses the token after that. It uses the trunk's embedding and head.
struct DraftSpec {
  StoredMatrix embedding_norm, state_norm;
  StoredMatrix join;  // takes the two normed halves, embedding first
  LayerSpec layer;
  StoredMatrix final_norm;
};

// A sparse-attention model whose files lack an indexer. Its layers are dense, which is the same up to `top_k` tokens.
struct MissingIndexer {
  std::string tensor;
  uint32_t top_k = 0;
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
  Rescaling embedding_rescaling;
  StoredMatrix head;              // not present when it is tied to the embedding
  std::vector<LayerSpec> layers;  // the trunk
  std::optional<MissingIndexer> missing_indexer;
  // Above 0 where the first release computed other results from the same files, so that what it stored is not used.
  uint32_t arithmetic_version = 0;

  std::optional<DraftSpec> draft;
  std::string why_no_draft;  // a clause, such as "the model has no MTP layer"
  bool drafting = false;     // whether the draft layer is loaded, cached and run; until then it costs nothing

  // The trunk, and while drafting the draft layer after it.
  uint32_t layer_count() const { return static_cast<uint32_t>(layers.size()) + (drafting ? 1 : 0); }
  const LayerSpec& layer(uint32_t index) const { return index < layers.size() ? layers[index] : draft->layer; }
};

// Whether a sequence has a state block besides its pages. Such a sequence can only grow: it cannot be cut or shifted.
bool has_state(const ModelSpec& spec);

// `spec` has a draft layer.
inline ModelSpec with_draft_layer(ModelSpec spec) {
  spec.drafting = true;
  return spec;
}

// Checks every tensor's presence, type and shape, and refuses any setting that would change the result and that the
// forward pass lacks.
Result<ModelSpec> describe_model(const Catalogue& catalogue);

}  // namespace plimsoll
