#include "model/families/qwen_hybrid.h"

#include "model/reader/heads.h"

namespace plimsoll::modeling {

constexpr MlpNames kCheckpointShared{"mlp.shared_expert.gate_proj.weight", "mlp.shared_expert.up_proj.weight",
                                     "mlp.shared_expert.down_proj.weight"};

uint32_t read_qwen_rotated_size(Settings& settings, uint32_t width) { return read_rotated_part(settings, width, 0.25); }

bool is_qwen_recurrent(const Layer& layer, std::initializer_list<std::string_view> others) {
  const std::vector<double> listed = layer.settings.numbers({"attention.recurrent_layers", ""});
  if (layer.index < listed.size()) return listed[layer.index] != 0;
  const uint32_t interval =
      layer.settings.count_or({"full_attention_interval", "full_attention_interval"}, kMostLayers, 4);
  return is_layer_marked(layer, "linear_attention", others, (layer.index + 1) % interval != 0);
}

Moe read_qwen_experts(const Layer& layer, bool renormalize) {
  Moe moe =
      read_moe(layer, {.width = {"expert_feed_forward_length", "moe_intermediate_size"}, .renormalize = renormalize});
  const uint32_t shared_width =
      layer.settings.count({"expert_shared_feed_forward_length", "shared_expert_intermediate_size"}, kMostWidth);
  moe.shared = read_mlp(layer, layer.settings.is_gguf() ? kGgufShared : kCheckpointShared, shared_width);
  moe.shared_gate =
      layer.tensors.matrix(layer.weight({"ffn_gate_inp_shexp", "mlp.shared_expert_gate"}), 1, layer.width);
  return moe;
}

}  // namespace plimsoll::modeling
