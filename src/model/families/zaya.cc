// ZAYA1, in the layout that transformers has for it.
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

}  // namespace plimsoll::modeling
