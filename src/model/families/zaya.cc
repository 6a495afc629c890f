// ZAYA1, in the layouts of transformers and of llama.cpp.
#include "model/blocks/cca.h"
#include "model/blocks/net_routed_moe.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

uint32_t read_rotated_size(Settings& settings, uint32_t width) {
  return read_rotated_part(settings, width, settings.members("rope_parameters.hybrid").empty() ? 0.5 : 1);
}

Rescaling read_rescaling(Tensors& tensors, const std::string& stem, uint32_t width) {
  return {.bias = tensors.vector(stem + "_bias", width), .scale = tensors.vector(stem + "_scale", width)};
}

RescaledResidual read_residual(const Layer& layer, Name norm, std::string_view name) {
  return {.norm = layer.tensors.norm(layer.weight(norm), layer.width),
          .of_stream = read_rescaling(layer.tensors, layer.path(name) + ".residual", layer.width),
          .of_output = read_rescaling(layer.tensors, layer.path(name) + ".hidden_states", layer.width)};
}

Sublayers read_layer(const Layer& layer) {
  return {{read_residual(layer, kAttentionNorm, "post_attention_residual_scale"), read_cca(layer)},
          {read_residual(layer, kFeedForwardNorm, "post_mlp_residual_scale"), read_net_routed_moe(layer)}};
}

void read_rest(Settings&, Tensors& tensors, ModelSpec& model) {
  model.embedding_rescaling = read_rescaling(tensors, tensors.in_trunk({"", "input_hidden_states"}), model.width);
}

// The converter folds both of a residual's biases into one.
WeightedResidual read_folded_residual(const Layer& layer, Name norm, const std::string& block) {
  const auto vector = [&](const std::string& name) { return layer.tensors.vector(layer.path(name), layer.width); };
  return {.norm = layer.tensors.norm(layer.weight(norm), layer.width),
          .stream_scale = vector(block + "_resid_scale.weight"),
          .output_scale = vector(block + "_res_scale_hs.weight"),
          .bias = vector(block + "_resid_scale.bias")};
}

Sublayers read_gguf_layer(const Layer& layer) {
  return {{read_folded_residual(layer, kAttentionNorm, "attn"), read_cca(layer)},
          {read_folded_residual(layer, kFeedForwardNorm, "ffn"), read_net_routed_moe(layer)}};
}

void read_gguf_rest(Settings&, Tensors& tensors, ModelSpec& model) {
  model.embedding_rescaling = {.bias = tensors.vector("res_scale_in.bias", model.width),
                               .scale = tensors.vector("res_scale_in.weight", model.width)};
}

}  // namespace

extern const Family kZaya{
    .gguf_name = "zaya",
    .model_type = "zaya",
    .has_gguf = false,
    .has_mlx = false,
    .rope = {.default_base = 5e6, .read_size = read_rotated_size},
    .read_layer = read_layer,
    .read_rest = read_rest,
};

// GGUFs that say "zaya" come from forks, and have other layouts.
extern const Family kZaya1{
    .gguf_name = "zaya1",
    .rope = {.read_size = read_rotated_size},
    .read_layer = read_gguf_layer,
    .read_rest = read_gguf_rest,
};

}  // namespace plimsoll::modeling
