// A family says which shared blocks make up a layer, and with which options. Each has a file in this folder and a
// line in the list in family.cc.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "model/reader/layer.h"
#include "model/reader/rope.h"
#include "model/spec.h"

namespace plimsoll::modeling {

using Sublayers = std::vector<Sublayer>;

struct Family {
  std::string_view gguf_name;        // general.architecture; a GGUF gets the first family in the list with this name
  std::string_view model_type;       // in config.json
  std::string_view multimodal_type;  // the model_type of a folder that holds it beside a vision model
  bool has_gguf = true;              // if not, `gguf_name` is only what the family is called
  bool has_mlx = true;               // whether mlx-lm has it, so that the layout of its MLX folders is known
  bool bidirectional = false;
  Name epsilon{"attention.layer_norm_rms_epsilon", "rms_norm_eps"};
  RopeOptions rope;
  bool slides_by_default = false;  // whether config.json's sliding_window counts without use_sliding_window
  bool reads_windows = false;      // whether read_layer does; if not, a window limits the context
  StoredNorms norms = StoredNorms::kWhole;
  std::span<const DefaultSetting> defaults;
  std::span<const Spelling> setting_spellings, tensor_spellings;
  std::span<const std::string_view> obeys;  // GGUF keys of features that unsupported.cc refuses in other families
  bool may_lack_drafts = false;   // whether a GGUF may count MTP layers that block_count and its tensors leave out
  std::string_view quantization;  // the quant_method that its checkpoints are published in
  Sublayers (*read_layer)(const Layer&) = nullptr;
  std::vector<Rope> (*read_ropes)(Settings&, Tensors&, uint32_t width) = nullptr;  // if it has several
  void (*read_scales)(Settings&, ModelSpec&) = nullptr;                            // optional
  void (*read_streams)(Settings&, Tensors&, ModelSpec&) = nullptr;  // optional: their count, and the readout
  void (*read_rest)(Settings&, Tensors&, ModelSpec&) = nullptr;     // optional: once the trunk has been read
  // Given the layer after the trunk's last. Without this, a family with no state takes it as read_layer does.
  DraftSpec (*read_draft)(const Layer&) = nullptr;
};

inline constexpr Name kLogitCap{"final_logit_softcapping", "final_logit_softcapping"};
inline constexpr Name kAttentionNorm{"attn_norm", "input_layernorm"};
inline constexpr Name kFeedForwardNorm{"ffn_norm", "post_attention_layernorm"};
// The same norm, as the GGUFs of some families call it.
inline constexpr Name kPostAttentionNorm{"post_attention_norm", "post_attention_layernorm"};

StoredMatrix read_final_norm(Tensors& tensors, uint32_t width);

uint32_t read_stream_count(Settings& settings, std::string_view config_key);

struct PreNormOptions {
  Name feed_forward_norm = kFeedForwardNorm;
  float scale = 1;
};

// The usual layer: attention and then a feed-forward block, each on a plain residual.
Sublayers pre_norm_layer(const Layer& layer, const std::array<Block, 2>& blocks, const PreNormOptions& options = {});

// The same tensors, under the settings of the trunk's last layer: a list of those may end there.
Layer with_last_settings(Layer draft);
// The join and the readout as DeepSeek has them, and all GGUFs.
DraftSpec draft_around(const Layer& layer, Sublayers sublayers);

Result<const Family*> find_family(const Catalogue& catalogue);

}  // namespace plimsoll::modeling
