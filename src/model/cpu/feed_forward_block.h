#pragma once

#include "model/cpu/mlp_block.h"
#include "model/cpu/router_block.h"
#include "model/routing.h"

namespace plimsoll {

// Dense and mixture-of-experts feed-forward layers.
class FeedForwardBlock {
 public:
  static FeedForwardBlock carve(Arena& arena, const ModelSpec& spec, uint32_t rows);

  // Before a layer's attention, which leaves the disk idle: starts reading what its router will probably choose.
  void guess_experts(const Step& step, uint32_t layer);
  void run_dense(const Step& step, uint32_t layer) const;
  Status run_routed(const Step& step, uint32_t layer);

 private:
  void run_mlp(const Step& step, const StoredMlp& mlp) const;
  void foresee_next_layer(const Step& step, uint32_t layer) const;
  Status run_experts(const Step& step, const MoeSpec& moe) const;
  void sum_experts(const Step& step, const MoeSpec& moe, uint32_t row) const;

  MlpBlock dense_, routed_;
  RouterBlock router_;
  RouteTable routes_;
  float* shared_gates_ = nullptr;
  Rows expert_results_;  // by slot: experts finish in any order, but are added in one
  uint32_t* foreseen_ = nullptr;
};

}  // namespace plimsoll
