// A model as data: everything that planning and the forward pass need, whatever file it came from.
// An optional tensor that the model lacks is not `present()`.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compute/rope.h"
#include "formats/catalogue.h"
#include "model/block.h"
#include "model/residual/residual.h"

namespace plimsoll {

// A layer is usually two of these: attention, and then a feed-forward block.
struct Sublayer {
  Residual residual;
  Block block;
};

// The layer for multi-token prediction (MTP). From the trunk's state at one token and the embedding of the next, it
// guesses the token after that. It uses the trunk's embedding and head.
struct DraftSpec {
  // With one, the state is what the head takes. With more, it is the streams, and each is joined to the embedding.
  uint32_t streams = 1;
  StoredMatrix embedding_norm, state_norm;
  StoredMatrix join;                // takes the two normed halves, embedding first
  StoredMatrix join_state;          // if present, it takes the second half, and `join` only the first
  std::vector<Sublayer> sublayers;  // only the first has a context, and none a state
  Residual readout;
};

// A sparse-attention model whose files lack an indexer. Its layers are dense, which is the same up to `top_k` tokens.
struct MissingIndexer {
  std::string tensor;
  uint32_t top_k = 0;
};

// Which of the tokens' last states make a text's embedding.
enum class TextPooling : uint8_t { kMean, kFirst, kLast };

// The dense matrices that a GPU holds in the host's place: those that it can multiply, of the first so many sublayers.
struct GpuShare {
  uint32_t sublayers = 0;
  bool head = false;  // with the readout
  bool streams_experts = false;
  std::bitset<kWeightTypes.size()> types;
  Bytes largest;  // of an allocation

  // `divisible` is as in Needs.
  bool takes(const StoredMatrix& matrix, bool divisible) const;
};

struct ModelSpec {
  std::string family;  // as GGUF names it
  uint32_t width = 0;
  uint32_t streams = 1;      // of the residual; each starts as the embedding
  uint32_t vocabulary = 0;   // rows of the embedding and the head
  uint32_t max_context = 0;  // the longest context that the model supports
  float norm_epsilon = 0;
  std::vector<Rope> ropes;            // each block names its own
  std::optional<LongRope> long_rope;  // takes the place of the first

  StoredMatrix embedding;
  float embedding_scale = 1;
  std::optional<StoredMatrix> embedding_norm;  // an RMS norm, whose gains need not be present
  Rescaling embedding_rescaling;               // optional
  std::vector<Sublayer> trunk;
  uint32_t layers = 0;  // as the files count them
  Residual readout;     // its read() gives the head's input: usually, the final norm
  StoredMatrix head;    // not present when it is tied to the embedding
  float logit_divisor = 1;
  float logit_cap = 0;  // if above 0, a logit becomes cap * tanh(logit / cap)

  // Set for an embedding model. It has no head, and gives the readout's rows in place of logits.
  std::optional<TextPooling> pooling;
  bool bidirectional = false;  // every token sees the whole text, which must then be one step

  std::optional<MissingIndexer> missing_indexer;
  // Above 0 where the first release computed other results from the same files, so that what it stored is not used.
  uint32_t arithmetic_version = 0;

  std::optional<DraftSpec> draft;
  std::string why_no_draft;  // a clause, such as "the model has no MTP layer"
  bool drafting = false;     // whether the draft layer is loaded, cached and run; until then it costs nothing
  GpuShare gpu;

  // The trunk's, and while drafting the draft layer's after them.
  uint32_t sublayer_count() const {
    return static_cast<uint32_t>(trunk.size() + (drafting ? draft->sublayers.size() : 0));
  }
  const Sublayer& sublayer(uint32_t index) const {
    return index < trunk.size() ? trunk[index] : draft->sublayers[index - trunk.size()];
  }
  uint32_t draft_state_size() const { return drafting ? draft->streams * width : 0; }
  const StoredMatrix& output_matrix() const { return head.present() ? head : embedding; }
};

// Whether a sequence has a state block besides its pages. Such a sequence can only grow: it cannot be cut or shifted.
inline bool has_state(const ModelSpec& spec) {
  return std::ranges::any_of(spec.trunk, [](const Sublayer& each) { return each.block.needs().has_state(); });
}

inline bool uses_long_rope(const ModelSpec& spec, uint32_t context) {
  return spec.long_rope && context > spec.long_rope->short_context;
}

// `spec` has a draft layer.
inline ModelSpec with_draft_layer(ModelSpec spec) {
  spec.drafting = true;
  return spec;
}

// Checks every tensor's presence, type and shape, and refuses any setting that would change the result and that the
// forward pass lacks.
Result<ModelSpec> describe_model(const Catalogue& catalogue);
// Gives the model the draft layer of a file that holds only that, or else says in why_no_draft what is wrong with it.
void describe_draft(const Catalogue& catalogue, const Catalogue& draft_file, ModelSpec& model);

}  // namespace plimsoll
