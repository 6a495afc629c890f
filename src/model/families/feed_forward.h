#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "model/families/family.h"
#include "model/routing.h"

namespace plimsoll::families {

inline constexpr Name kFeedForwardWidth{"feed_forward_length", "intermediate_size"};

// The names of a SwiGLU block's tensors within a layer. Without an `up`, the gate's rows are followed by up's.
struct MlpNames {
  std::string_view gate, up, down;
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

struct MoeOptions {
  Name width = kFeedForwardWidth;  // the setting that gives an expert's
  bool renormalize = false;
  std::span<const ExpertLayout> checkpoint_layouts = kCommonExpertLayouts;
  bool plain_router = true;  // if not, the caller reads the router's settings
  uint32_t router_rows = 0;  // where the router's matrix does not give the logits
};

StoredMlp read_mlp(const Layer& layer, const MlpNames& names, uint32_t inner_width);

DenseSpec read_dense(const Layer& layer);

MoeSpec read_moe(const Layer& layer, const MoeOptions& options);

}  // namespace plimsoll::families
