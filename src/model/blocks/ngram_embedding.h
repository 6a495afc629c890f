#pragma once

#include "model/needs.h"
#include "model/reader/layer.h"
#include "model/step.h"

namespace plimsoll::modeling {

// Adds a token's n-gram embeddings to the residual streams (per-layer embedding, PLE). They give one value, and a key
// for each stream. A stream takes as much of the value as it is like its key, and a convolution of that as well.
struct NgramEmbedding {
  NgramTable table;
  StoredMatrix key, key_norm, stream_norm;
  StoredMatrix value, value_norm;
  StoredMatrix taps;  // they lie as many rows apart as the longest n-gram has tokens

  struct Scratch {
    DeviceFloats keys, value, gates, gated;
  };

  void needs(Needs& needs) const;
  Scratch carve(ScratchArena& arena) const;
  Status run(const Step& step, const Scratch& scratch) const;
};

// Whether the block comes before this layer.
bool has_ngram_embedding(const Layer& layer);
NgramEmbedding read_ngram_embedding(const Layer& layer, uint32_t streams);

}  // namespace plimsoll::modeling
