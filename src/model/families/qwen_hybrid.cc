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

Layer qwen_draft_layer(const Layer& after_trunk) {
  Layer layer = with_last_settings(after_trunk);
  if (!layer.settings.is_gguf()) layer.stem = "mtp.layers.0.";
  return layer;
}

DraftSpec read_qwen_draft_inputs(const Layer& layer, uint32_t streams) {
  Tensors& tensors = layer.tensors;
  const auto weight = [&](Name name) { return qwen_draft_path(layer, name) + ".weight"; };
  DraftSpec draft{.streams = streams,
                  .embedding_norm = tensors.norm(weight({"enorm", "pre_fc_norm_embedding"}), layer.width),
                  .state_norm = tensors.norm(weight({"hnorm", "pre_fc_norm_hidden"}), streams * layer.width)};
  if (streams == 1 || layer.settings.is_gguf()) {
    draft.join = tensors.matrix(weight({"eh_proj", "fc"}), layer.width, 2 * layer.width);
  } else {
    draft.join = tensors.matrix(weight({"", "fc_embedding"}), layer.width, layer.width);
    draft.join_state = tensors.matrix(weight({"", "fc_hidden"}), layer.width, layer.width);
  }
  return draft;
}

std::string qwen_draft_path(const Layer& layer, Name name) {
  return (layer.settings.is_gguf() ? layer.path("nextn.") : "mtp.").append(layer.settings.pick(name));
}

}  // namespace plimsoll::modeling
