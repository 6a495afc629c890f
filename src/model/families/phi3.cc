// Phi-3, Phi-3.5, Phi-4 and Phi-4-mini, which are one architecture.
#include "model/blocks/gqa.h"
#include "model/blocks/mlp.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

constexpr MlpNames kGgufFused{"ffn_up.weight", "", "ffn_down.weight"};
constexpr MlpNames kCheckpointFused{"mlp.gate_up_proj.weight", "", "mlp.down_proj.weight"};

uint32_t read_rotated_size(Settings& settings, uint32_t width) { return read_rotated_part(settings, width, 1); }

Sublayers read_layer(const Layer& layer) {
  Settings& settings = layer.settings;
  Gqa gqa = read_gqa(layer, {.fused = !settings.is_gguf()});
  // The models for long contexts state a window that no context reaches.
  const uint32_t window = settings.count_or({"attention.sliding_window", "sliding_window"}, kMostContext, 0);
  if (window < read_rope_context(settings)) gqa.window = window;
  const uint32_t inner_width = settings.count(kFeedForwardWidth, kMostWidth);
  return pre_norm_layer(layer, {gqa, read_mlp(layer, settings.is_gguf() ? kGgufFused : kCheckpointFused, inner_width)});
}

void read_rest(Settings& settings, Tensors& tensors, ModelSpec& model) {
  model.long_rope = read_long_rope(settings, tensors, model.ropes.front());
}

}  // namespace

extern const Family kPhi3{
    .gguf_name = "phi3",
    .model_type = "phi3",
    .rope = {.read_size = read_rotated_size, .has_long_rope = true},
    .reads_windows = true,
    .read_layer = read_layer,
    .read_rest = read_rest,
};

}  // namespace plimsoll::modeling
