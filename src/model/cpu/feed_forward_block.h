#pragma once

#include "model/cpu/mlp_block.h"
#include "model/routing.h"

namespace plimsoll {

// Dense and mixture-of-experts feed-forward layers.
class FeedForwardBlock {
 public:
  static FeedForwardBlock carve(Arena& arena, const ModelSpec& spec, uint32_t rows);

  void run_dense(const Step& step, uint32_t layer) const;
  Status run_routed(const Step& step, uint32_t layer);

 private:
  void run_mlp(const Step& step, const StoredMlp& mlp) const;
  void foresee_next_layer(const Step& step, uint32_t layer) const;
  Status run_experts(const Step& step) const;

  MlpBlock dense_, routed_;
  Rows router_logits_;
  RouteTable routes_;
  Rows expert_results_;  // by slot: experts finish in any order, but are added in one
  uint32_t* foreseen_ = nullptr;
};

}  // namespace plimsoll
