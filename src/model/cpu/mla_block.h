#pragma once

#include "model/cpu/indexer_block.h"

namespace plimsoll {

// Multi-head latent attention in its absorbed form: queries are taken into the latent space and results out of it, so
// no head's keys or values are ever made.
class MlaBlock {
 public:
  // Takes nothing for a model without such layers.
  static MlaBlock carve(Arena& arena, const ModelSpec& spec, uint32_t rows);

  // The first part of run(): puts the step's rows into the layer's caches.
  void store(const Step& step, uint32_t layer, const MlaSpec& mla) const;
  void run(const Step& step, uint32_t layer, const MlaSpec& mla) const;

 private:
  void project_queries(const Step& step, const MlaSpec& mla) const;
  void absorb_queries(const Step& step, const MlaSpec& mla) const;
  void attend(const Step& step, uint32_t layer, const MlaSpec& mla) const;
  void expand_values(const Step& step, const MlaSpec& mla) const;

  Rows latents_;
  Activations compressed_;
  Rows queries_;
  Rows absorbed_;  // for each head, a query as wide as a stored row, and later its result
  Activations attended_;
  IndexerBlock indexer_;
};

}  // namespace plimsoll
