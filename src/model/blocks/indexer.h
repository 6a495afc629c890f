#pragma once

#include <optional>
#include <string>

#include "model/needs.h"
#include "model/reader/layer.h"
#include "model/step.h"

namespace plimsoll::modeling {

// The part of latent attention that scores the rows of the context for a token, so that it can take only the best
// (DeepSeek Sparse Attention).
struct Indexer {
  uint32_t heads = 0;
  uint32_t head_size = 0;
  uint32_t rotated_size = 0;  // the first values of its queries and its one key
  uint32_t rope = 0;
  StoredMatrix query;  // of the compressed query
  StoredMatrix key, key_norm, key_norm_bias;
  StoredMatrix head_weights;
  // With runs, it scores each by its tokens' keys under a softmax of these scores.
  uint32_t run = 1;
  StoredMatrix pool_scores, position_bias;

  struct Scratch {
    DeviceFloats keys, queries, weights, pool_scores;
  };

  void needs(Needs& needs) const;
  Scratch carve(ScratchArena& arena) const;
  void store(const Step& step, const Scratch& scratch, const KeyRows& context) const;
  void choose(const Step& step, const Scratch& scratch, const KeyRows& context, DeviceFloats compressed_query,
              DeviceIndices chosen) const;
};

// What the names of a layer's indexer start with.
inline constexpr Name kIndexerPrefix{"indexer.", "self_attn.indexer."};

inline constexpr uint32_t kMostTopK = 1U << 16;

struct IndexerShape {
  uint32_t heads, head_size;
};

// The keys are config.json's.
IndexerShape read_indexer_shape(Settings& settings, std::string_view heads_key, std::string_view size_key,
                                uint32_t rotated_size);
// Refuses a length that runs of tokens cannot have.
uint32_t require_run(Settings& settings, Name name, uint32_t run);

std::optional<std::string> missing_indexer_tensor(const Layer& layer);
Indexer read_indexer(const Layer& layer, uint32_t rotated_size, uint32_t query_rank, uint32_t rope);

}  // namespace plimsoll::modeling
