#include "model/blocks/gqa.h"
#include "model/blocks/moe.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

// A checkpoint's MXFP4 tensors add _blocks and _scales to the first names. mlx-lm sorts the rows into the second.
constexpr MlpNames kMlxNames{"mlp.experts.gate_proj.weight", "mlp.experts.up_proj.weight",
                             "mlp.experts.down_proj.weight"};
constexpr auto kLayouts =
    std::to_array<ExpertLayout>({{"mlp.router.weight", kFusedExperts.experts}, {"mlp.router.weight", kMlxNames}});

Gqa read_attention(const Layer& layer) {
  Settings& settings = layer.settings;
  Gqa gqa = read_gqa(layer, {.bias = AttentionBias::kUnlessConfiguredOff});
  gqa.sinks = layer.tensors.vector(layer.path(settings.pick({"attn_sinks.weight", "self_attn.sinks"})), gqa.heads);
  if (is_sliding(layer, 2)) gqa.window = settings.count({"attention.sliding_window", "sliding_window"}, kMostContext);
  return gqa;
}

void read_clamping(const Layer& layer, uint32_t inner_width, Experts& experts) {
  Settings& settings = layer.settings;
  const bool mlx = layer.tensors.has(layer.path(kMlxNames.gate));
  const auto biases = [&](Name name, uint32_t width) {
    return layer.tensors.floats(layer.path(settings.pick(name)), experts.count(), width);
  };
  ClampedExperts clamped{.limit = static_cast<float>(settings.positive_or({"", "swiglu_limit"}, 7)),
                         .sharpness = static_cast<float>(settings.positive_or({"", "swiglu_alpha"}, 1.702))};
  experts.interleaved = !settings.is_gguf() && !mlx;
  clamped.gate_bias =
      biases({"ffn_gate_exps.bias", mlx ? "mlp.experts.gate_proj.bias" : "mlp.experts.gate_up_proj_bias"},
             inner_width * (experts.interleaved ? 2 : 1));
  if (!experts.interleaved) clamped.up_bias = biases({"ffn_up_exps.bias", "mlp.experts.up_proj.bias"}, inner_width);
  clamped.down_bias =
      biases({"ffn_down_exps.bias", mlx ? "mlp.experts.down_proj.bias" : "mlp.experts.down_proj_bias"}, layer.width);
  experts.clamped = clamped;
}

Moe read_experts(const Layer& layer) {
  for (const std::string_view name : {kFusedExperts.experts.gate, kFusedExperts.experts.down}) {
    if (!layer.tensors.has(layer.path(name))) continue;
    layer.settings.refuse(
        "tensor {} holds unquantized experts, which this family stores transposed; use the model "
        "in MXFP4, as it is published, or a GGUF of it",
        layer.path(name));
  }
  Moe moe = read_moe(layer, {.width = {"expert_feed_forward_length", "intermediate_size"},
                             .renormalize = true,
                             .checkpoint_layouts = kLayouts});
  Experts& experts = moe.experts;
  moe.router_bias = layer.tensors.vector(layer.bias({"ffn_gate_inp", "mlp.router"}), experts.count());
  if (layer.settings.status().ok()) read_clamping(layer, experts.weights.front().gate.rows, experts);
  return moe;
}

Sublayers read_layer(const Layer& layer) {
  return pre_norm_layer(layer, {read_attention(layer), read_experts(layer)}, {.feed_forward_norm = kPostAttentionNorm});
}

}  // namespace

extern const Family kGptOss{
    .gguf_name = "gpt-oss",
    .model_type = "gpt_oss",
    .rope = {.default_base = 150000, .gguf_truncates = false},
    .reads_windows = true,
    .quantization = "mxfp4",
    .read_layer = read_layer,
};

}  // namespace plimsoll::modeling
