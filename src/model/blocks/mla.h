#pragma once

#include "model/blocks/indexer.h"
#include "model/spec.h"

namespace plimsoll::modeling {

// Multi-head latent attention. A token keeps one latent row and one rotated key, for all heads. Queries are taken into
// the latent space and results out of it, so no head's keys or values are ever made.
struct Mla {
  uint32_t heads = 0;
  uint32_t latent_size = 0;
  uint32_t plain_size = 0;  // a head's query is this many values, then the rotated ones
  uint32_t rotated_size = 0;
  uint32_t value_size = 0;
  float score_scale = 0;
  uint32_t rope = 0;
  StoredMatrix query_down, query_norm;  // optional: they compress the input of `query`
  StoredMatrix query;
  StoredMatrix latent, latent_norm;  // `latent` gives the latent row, then the rotated key
  // Either the first two or the third. For each head in turn:
  StoredMatrix key_absorb;    // latent_size rows, which take a plain query into the latent space
  StoredMatrix value_up;      // value_size rows
  StoredMatrix key_value_up;  // plain_size rows, which are key_absorb's transposed; then value_up's
  StoredMatrix gate;          // optional: its sigmoid multiplies each head's result
  StoredMatrix output;
  // How many rows a token attends to, or 0 for all. Without an indexer, a layer takes those of the last one below.
  // If the indexer scores runs, it counts those.
  uint32_t top_k = 0;
  std::optional<Indexer> indexer;

  struct Scratch {
    DeviceFloats latents, compressed, queries;
    DeviceFloats absorbed;  // for each head, a query as wide as a stored row, and later its result
    DeviceFloats attended, gates;
    Indexer::Scratch indexer;
  };

  void needs(Needs& needs) const;
  Scratch carve(ScratchArena& arena) const;
  Status run(const Step& step, const Scratch& scratch) const;
  void store(const Step& step, const Scratch& scratch) const;
};

uint32_t read_latent_rotated_size(Settings& settings, uint32_t width);

struct MlaOptions {
  bool rotated = true;
  Name output = {"attn_output", "self_attn.o_proj"};
};

// With dense attention.
Mla read_mla(const Layer& layer, const MlaOptions& options = {});

// Makes the trunk's attention sparse. `full` says which layers have an indexer; the others share the one below. If any
// indexer's weights are missing, attention stays dense and the model says so.
void read_indexers(Settings& settings, Tensors& tensors, const std::vector<bool>& full, RopeStyle style,
                   ModelSpec& model);

}  // namespace plimsoll::modeling
