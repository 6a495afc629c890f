#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "model/blocks/mlp.h"

namespace plimsoll::modeling {

// A mixture of experts.
struct Moe {
  StoredMatrix router;
  StoredMatrix router_bias;  // optional
  Experts experts;
  std::optional<Mlp> shared;  // applied to every token, by default with weight 1
  StoredMatrix shared_gate;   // optional: one row, whose sigmoid is the shared expert's weight

  struct Scratch {
    DeviceFloats logits, shared_weight;
    Mlp::Scratch shared;
  };

  void needs(Needs& needs) const;
  Scratch carve(ScratchArena& arena) const;
  Status run(const Step& step, const Scratch& scratch) const;
  void foresee(const Step& step, const Scratch& scratch) const;
};

inline constexpr MlpNames kGgufShared{"ffn_gate_shexp.weight", "ffn_up_shexp.weight", "ffn_down_shexp.weight"};

// One way of storing a layer's experts. A '#' stands for an expert's number; without one, the experts are stacked.
struct ExpertLayout {
  std::string_view router;
  MlpNames experts;
};

// transformers 5 holds the experts of most families like this, and can save them so.
inline constexpr ExpertLayout kFusedExperts{"mlp.gate.weight",
                                            {"mlp.experts.gate_up_proj", "", "mlp.experts.down_proj"}};

// mlx-lm stacks them under these names, within the family's own block.
inline constexpr MlpNames kMlxExperts{"mlp.switch_mlp.gate_proj.weight", "mlp.switch_mlp.up_proj.weight",
                                      "mlp.switch_mlp.down_proj.weight"};
inline constexpr MlpNames kMlxSparseExperts{"block_sparse_moe.switch_mlp.gate_proj.weight",
                                            "block_sparse_moe.switch_mlp.up_proj.weight",
                                            "block_sparse_moe.switch_mlp.down_proj.weight"};

inline constexpr auto kCommonExpertLayouts = std::to_array<ExpertLayout>({
    {"mlp.gate.weight",
     {"mlp.experts.#.gate_proj.weight", "mlp.experts.#.up_proj.weight", "mlp.experts.#.down_proj.weight"}},
    kFusedExperts,
    {"mlp.gate.weight", kMlxExperts},
});

inline constexpr auto kMixtralLayouts = std::to_array<ExpertLayout>({
    {"block_sparse_moe.gate.weight",
     {"block_sparse_moe.experts.#.w1.weight", "block_sparse_moe.experts.#.w3.weight",
      "block_sparse_moe.experts.#.w2.weight"}},
    kFusedExperts,
    {"block_sparse_moe.gate.weight", kMlxSparseExperts},
});

struct MoeOptions {
  Name width = kFeedForwardWidth;  // the setting that gives an expert's
  Name used = {"expert_used_count", "num_experts_per_tok"};
  bool renormalize = false;
  Activation activation = Activation::kSilu;
  std::span<const ExpertLayout> checkpoint_layouts = kCommonExpertLayouts;
  bool plain_router = true;  // if not, the caller reads the router's settings
  uint32_t router_rows = 0;  // where the router's matrix does not give the logits
};

Moe read_moe(const Layer& layer, const MoeOptions& options);

}  // namespace plimsoll::modeling
