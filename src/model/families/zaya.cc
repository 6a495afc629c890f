// ZAYA1, in the layout that transformers has for it.
#include "kernels/recurrence.h"
#include "model/families/attention.h"
#include "model/families/feed_forward.h"

namespace plimsoll::families {
namespace {

constexpr auto kLayouts = std::to_array<ExpertLayout>({{"mlp.gate.down_proj.weight", kFusedExperts.experts}});

uint32_t read_rotated_size(Settings& settings, uint32_t width) {
  return read_rotated_part(settings, width, settings.members("rope_parameters.hybrid").empty() ? 0.5 : 1);
}

GqaSpec read_attention(const Layer& layer) {
  Settings& settings = layer.settings;
  Tensors& tensors = layer.tensors;
  const auto path = [&](std::string_view name) { return layer.path("self_attn.qkv_proj.") + std::string(name); };
  if (is_layer_marked(layer, "hybrid_sliding", "hybrid", false)) {
    settings.refuse("layer_types asks for sliding layers with a rotation of their own, which is not supported");
  }
  GqaSpec gqa = read_gqa_geometry(layer);
  const uint32_t query_width = gqa.heads * gqa.head_size, key_width = gqa.kv_heads * gqa.head_size;
  const uint32_t channels = query_width + key_width;
  gqa.query = tensors.matrix(path("q_proj.weight"), query_width, layer.width);
  gqa.key = tensors.matrix(path("k_proj.weight"), key_width, layer.width);
  gqa.value = tensors.matrix(path("v_proj_current.weight"), key_width / 2, layer.width);
  gqa.output = tensors.matrix(layer.path("self_attn.o_proj.weight"), layer.width, query_width);
  gqa.cca = {.channel_taps = tensors.taps(path("conv_qk_depthwise.weight"), channels, 1,
                                          settings.count_or({"", "cca_time0"}, kMostTaps, 2)),
             .channel_bias = tensors.vector(path("conv_qk_depthwise.bias"), channels),
             .head_taps = tensors.taps(path("conv_qk_grouped.weight"), channels, gqa.head_size,
                                       settings.count_or({"", "cca_time1"}, kMostTaps, 2)),
             .head_bias = tensors.vector(path("conv_qk_grouped.bias"), channels),
             .key_scales = tensors.vector(layer.path("self_attn.qk_norm.temp"), gqa.kv_heads),
             .delayed_value = tensors.matrix(path("v_proj_delayed.weight"), key_width / 2, layer.width)};
  return gqa;
}

MoeSpec read_experts(const Layer& layer) {
  Tensors& tensors = layer.tensors;
  const auto path = [&](std::string_view name) { return layer.path("mlp.gate.") + std::string(name); };
  const uint32_t width = layer.settings.count({"", "router_hidden_size"}, kMostWidth);
  layer.settings.require_neutral({"", "num_experts_per_tok"}, 1, "more than one expert for a token");
  MoeSpec moe =
      read_moe(layer, {.width = {"", "moe_intermediate_size"}, .checkpoint_layouts = kLayouts, .router_rows = width});
  const auto choices = static_cast<uint32_t>(moe.experts.size()) + 1;
  moe.router_bias = tensors.vector(path("down_proj.bias"), width);
  moe.choice_bias = tensors.vector(path("balancing_biases"), choices);
  moe.router_net = {
      .carry_scale = layer.index > 0 ? tensors.vector(path("router_states_scale"), width) : StoredMatrix{},
      .norm = tensors.norm(path("router_mlp.norm.weight"), width),
      .first = tensors.matrix(path("router_mlp.fc1.weight"), width, width),
      .first_bias = tensors.vector(path("router_mlp.fc1.bias"), width),
      .second = tensors.matrix(path("router_mlp.fc2.weight"), width, width),
      .second_bias = tensors.vector(path("router_mlp.fc2.bias"), width),
      .output = tensors.matrix(path("router_mlp.out_proj.weight"), choices, width)};
  return moe;
}

Rescaling read_rescaling(Tensors& tensors, const std::string& stem, uint32_t width) {
  return {.bias = tensors.vector(stem + "_bias", width), .scale = tensors.vector(stem + "_scale", width)};
}

JoinSpec read_join(const Layer& layer, std::string_view name) {
  return {.residual = read_rescaling(layer.tensors, layer.path(name) + ".residual", layer.width),
          .branch = read_rescaling(layer.tensors, layer.path(name) + ".hidden_states", layer.width)};
}

void read_blocks(const Layer& layer, LayerSpec& spec) {
  spec.attention = read_attention(layer);
  spec.attention_join = read_join(layer, "post_attention_residual_scale");
  spec.feed_forward = read_experts(layer);
  spec.feed_forward_join = read_join(layer, "post_mlp_residual_scale");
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
    .read_blocks = read_blocks,
    .read_rest = read_rest,
};

}  // namespace plimsoll::families
