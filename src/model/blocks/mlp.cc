#include "model/blocks/mlp.h"

#include <cmath>

namespace plimsoll::modeling {
namespace {

constexpr MlpNames kGgufDense{"ffn_gate.weight", "ffn_up.weight", "ffn_down.weight"};
constexpr MlpNames kCheckpointDense{"mlp.gate_proj.weight", "mlp.up_proj.weight", "mlp.down_proj.weight"};

}  // namespace

void Mlp::needs(Needs& needs) const { needs.add_divisible({weights.gate, weights.up, weights.down}); }

Mlp::Scratch Mlp::carve(ScratchArena& arena) const {
  return {.gates = arena.take(weights.gate.rows), .ups = arena.take(weights.up.rows)};
}

Status Mlp::run(const Step& step, const Scratch& scratch) const {
  step.device.multiply(step.input, {{weights.gate, scratch.gates}, {weights.up, scratch.ups}});
  if (limits.up > 0) {
    step.device.clamp(scratch.gates, -INFINITY, limits.gate);
    step.device.clamp(scratch.ups, -limits.up, limits.up);
  }
  if (activation == Activation::kTanhGelu) {
    step.device.geglu(scratch.gates, scratch.ups);
  } else {
    step.device.swiglu(scratch.gates, scratch.ups);
  }
  step.device.multiply(scratch.gates, {{weights.down, step.output}});
  return {};
}

void require_activation(Settings& settings, Activation activation) {
  const bool silu = activation == Activation::kSilu;
  const Name name{"hidden_activation", silu ? "hidden_act" : "hidden_activation"};
  const std::string_view expected = silu ? "silu" : "gelu_pytorch_tanh";
  const std::string_view stated = settings.text_or(name, expected);
  if (stated == expected || (silu && stated == "swish")) return;
  settings.refuse("{} is \"{}\", but only {} is supported in this family", settings.key(name), printable(stated),
                  expected);
}

std::vector<StoredMlp> read_stack(const Layer& layer, const MlpNames& names, uint32_t inner_width, uint32_t count) {
  const bool fused = names.up.empty();
  const uint32_t stride = fused ? 2 * inner_width : inner_width;
  const StoredMatrix gate = layer.tensors.matrix(layer.path(names.gate), stride, layer.width, count);
  const StoredMatrix up = fused ? gate.slice(inner_width, inner_width)
                                : layer.tensors.matrix(layer.path(names.up), inner_width, layer.width, count);
  const StoredMatrix down = layer.tensors.matrix(layer.path(names.down), layer.width, inner_width, count);
  std::vector<StoredMlp> stack;
  stack.reserve(count);
  for (uint64_t i = 0; i < count; ++i) {
    stack.push_back({gate.slice(i * stride, inner_width), up.slice(i * stride, inner_width),
                     down.slice(i * layer.width, layer.width)});
  }
  return stack;
}

Mlp read_mlp(const Layer& layer, const MlpNames& names, uint32_t inner_width, Activation activation) {
  require_activation(layer.settings, activation);
  return {read_stack(layer, names, inner_width, 1).front(), activation};
}

Mlp read_dense(const Layer& layer, Activation activation) {
  return read_mlp(layer, layer.settings.is_gguf() ? kGgufDense : kCheckpointDense,
                  layer.settings.count(kFeedForwardWidth, kMostWidth), activation);
}

}  // namespace plimsoll::modeling
