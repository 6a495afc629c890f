#include "model/families/attention.h"
#include "model/families/feed_forward.h"

namespace plimsoll::families {
namespace {

// A checkpoint's MXFP4 tensors add _blocks and _scales to the first names. mlx-lm sorts the rows into the second.
constexpr MlpNames kMlxNames{"mlp.experts.gate_proj.weight", "mlp.experts.up_proj.weight",
                             "mlp.experts.down_proj.weight"};
constexpr auto kLayouts =
    std::to_array<ExpertLayout>({{"mlp.router.weight", kFusedExperts.experts}, {"mlp.router.weight", kMlxNames}});

bool slides(const Layer& layer) {
  const std::vector<double> pattern = layer.settings.numbers({"attention.sliding_window_pattern", ""});
  if (pattern.size() > 1 && layer.index < pattern.size()) return pattern[layer.index] != 0;
  const uint32_t period = layer.settings.count_or({"attention.sliding_window_pattern", ""}, kMostLayers, 2);
  return is_layer_marked(layer, "sliding_attention", "full_attention", (layer.index + 1) % period != 0);
}

GqaSpec read_attention(const Layer& layer) {
  Settings& settings = layer.settings;
  GqaSpec gqa = read_gqa(layer, {.bias = AttentionBias::kUnlessConfiguredOff});
  gqa.sinks = layer.tensors.vector(layer.path(settings.pick({"attn_sinks.weight", "self_attn.sinks"})), gqa.heads);
  if (slides(layer)) gqa.window = settings.count({"attention.sliding_window", "sliding_window"}, kMostContext);
  return gqa;
}

ClampedExperts read_clamping(const Layer& layer, uint32_t experts, uint32_t inner_width) {
  Settings& settings = layer.settings;
  const bool mlx = layer.tensors.has(layer.path(kMlxNames.gate));
  const auto biases = [&](Name name, uint32_t width) {
    return layer.tensors.floats(layer.path(settings.pick(name)), experts, width);
  };
  ClampedExperts clamped{.limit = static_cast<float>(settings.positive_or({"", "swiglu_limit"}, 7)),
                         .sharpness = static_cast<float>(settings.positive_or({"", "swiglu_alpha"}, 1.702)),
                         .interleaved = !settings.is_gguf() && !mlx};
  clamped.gate_bias =
      biases({"ffn_gate_exps.bias", mlx ? "mlp.experts.gate_proj.bias" : "mlp.experts.gate_up_proj_bias"},
             inner_width * (clamped.interleaved ? 2 : 1));
  if (!clamped.interleaved) clamped.up_bias = biases({"ffn_up_exps.bias", "mlp.experts.up_proj.bias"}, inner_width);
  clamped.down_bias =
      biases({"ffn_down_exps.bias", mlx ? "mlp.experts.down_proj.bias" : "mlp.experts.down_proj_bias"}, layer.width);
  return clamped;
}

void read_blocks(const Layer& layer, LayerSpec& spec) {
  spec.attention = read_attention(layer);
  for (const std::string_view name : {kFusedExperts.experts.gate, kFusedExperts.experts.down}) {
    if (!layer.tensors.has(layer.path(name))) continue;
    layer.settings.refuse(
        "tensor {} holds unquantized experts, which this family stores transposed; use the model "
        "in MXFP4, as it is published, or a GGUF of it",
        layer.path(name));
  }
  MoeSpec moe = read_moe(layer, {.width = {"expert_feed_forward_length", "intermediate_size"},
                                 .renormalize = true,
                                 .checkpoint_layouts = kLayouts});
  const auto experts = static_cast<uint32_t>(moe.experts.size());
  moe.router_bias = layer.tensors.vector(layer.bias({"ffn_gate_inp", "mlp.router"}), experts);
  if (!layer.settings.status().ok()) return;
  moe.clamped = read_clamping(layer, experts, moe.experts.front().gate.rows);
  spec.feed_forward = std::move(moe);
}

}  // namespace

extern const Family kGptOss{
    .gguf_name = "gpt-oss",
    .model_type = "gpt_oss",
    .rope = {.default_base = 150000, .gguf_truncates = false},
    .reads_windows = true,
    .quantization = "mxfp4",
    .gguf_feed_forward_norm = "post_attention_norm",
    .read_blocks = read_blocks,
};

}  // namespace plimsoll::families
