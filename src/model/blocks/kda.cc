#include "model/blocks/kda.h"

#include <cmath>

#include "kernels/recurrence.h"

namespace plimsoll::modeling {
namespace {

constexpr float kLowestBound = -60;  // less would bring slow subnormal products

// The state is these matrices, and then each convolution's history.
size_t matrix_floats(const Kda& kda) { return size_t{kda.head_size} * kda.head_size * kda.heads; }
size_t history_floats(const Kda& kda) { return size_t{kda.taps[0].rows} * (kda.taps[0].columns - 1); }

float read_bound(Settings& settings) {
  constexpr Name kBound{"kda.gate_lower_bound", "linear_lower_bound"}, kBounded{"kda.safe_gate", "kda_safe_gate"};
  const std::vector<double> bound = settings.numbers(kBound);
  if (!settings.flag_or(kBounded, true)) {
    settings.refuse("{} asks for a decay without a bound, which is not supported", settings.key(kBounded));
  }
  if (bound.size() == 1 && bound[0] >= kLowestBound && bound[0] < -1e-6) return static_cast<float>(bound[0]);
  settings.refuse("{} must be a negative number, no less than {}", settings.key(kBound), kLowestBound);
  return kLowestBound;
}

Kda::Gate read_gate(const Layer& layer, const std::string& letter, const Kda& kda, bool low_rank) {
  const uint32_t channels = kda.heads * kda.head_size;
  const std::string gguf = "ssm_" + letter, checkpoint = "self_attn." + letter;
  if (!low_rank)
    return {layer.tensors.matrix(layer.weight({gguf + "_a", checkpoint + "_proj"}), channels, layer.width)};
  return {layer.tensors.matrix(layer.weight({gguf + "_a", checkpoint + "_a_proj"}), kda.head_size, layer.width),
          layer.tensors.matrix(layer.weight({gguf + "_b", checkpoint + "_b_proj"}), channels, kda.head_size)};
}

}  // namespace

void Kda::needs(Needs& needs) const {
  needs.add_divisible(
      {inputs[0], inputs[1], inputs[2], forget.down, forget.up, output_gate.down, output_gate.up, strength, output});
  needs.add_vectors({taps[0], taps[1], taps[2], step_bias, rates, norm});
  needs.state_floats = matrix_floats(*this) + taps.size() * history_floats(*this);
  needs.state_inputs = size_t{7} * heads * head_size + heads;
  needs.delta_heads = heads;
  needs.delta_size = head_size;
}

Kda::Scratch Kda::carve(ScratchArena& arena) const {
  const uint32_t channels = heads * head_size;
  return {.inputs = arena.take(3 * channels),
          .strengths = arena.take(heads),
          .low_steps = arena.take(forget.up.columns),
          .steps = arena.take(channels),
          .low_gates = arena.take(output_gate.up.columns),
          .gates = arena.take(channels),
          .results = arena.take(channels)};
}

Status Kda::run(const Step& step, const Scratch& scratch) const {
  constexpr float kLengthEpsilon = 1e-6F;
  Device& device = step.device;
  const auto part = [&](uint32_t index) { return scratch.inputs.take_values(index * output.columns, output.columns); };
  const auto heads_of = [&](uint32_t index) { return part(index).as_heads(head_size); };
  const bool low_rank = forget.up.present();
  device.multiply(step.input, {{inputs[0], part(0)},
                               {inputs[1], part(1)},
                               {inputs[2], part(2)},
                               {strength, scratch.strengths},
                               {forget.down, low_rank ? scratch.low_steps : scratch.steps},
                               {output_gate.down, low_rank ? scratch.low_gates : scratch.gates}});
  if (low_rank) {
    device.multiply(scratch.low_steps, {{forget.up, scratch.steps}});
    device.multiply(scratch.low_gates, {{output_gate.up, scratch.gates}});
  }
  for (uint32_t i = 0; i < taps.size(); ++i) {
    device.convolve(heads_of(i), {.weights = taps[i], .then_silu = true},
                    step.context->state.after(matrix_floats(*this) + i * history_floats(*this)));
  }
  device.set_length(heads_of(0), {.length = 1 / std::sqrt(static_cast<float>(head_size)), .epsilon = kLengthEpsilon});
  device.set_length(heads_of(1), {.epsilon = kLengthEpsilon});
  const DeviceFloats results = scratch.results.as_heads(head_size);
  device.apply_delta_rule({.queries = heads_of(0),
                           .keys = heads_of(1),
                           .values = heads_of(2),
                           .grouped_heads = true,
                           .steps = scratch.steps,
                           .strengths = scratch.strengths,
                           .step_bias = step_bias,
                           .rates = rates,
                           .logarithmic_rates = logarithmic_rates,
                           .out = results,
                           .bound = bound},
                          step.context->state);
  device.rms_norm(results, norm, step.epsilon, results);
  device.gate_by_sigmoid(scratch.results, scratch.gates);
  device.multiply(scratch.results, {{output, step.output}});
  return {};
}

Kda read_kda(const Layer& layer, bool low_rank) {
  Settings& settings = layer.settings;
  Tensors& tensors = layer.tensors;
  Kda kda{.heads = settings.count({"attention.head_count", "linear_num_heads"}, kMostHeads),
          .head_size = settings.multiple({"kda.head_dim", "linear_head_dim"}, kDeltaHeadStep, kMostConvolvedChannels),
          .bound = read_bound(settings),
          .logarithmic_rates = !settings.is_gguf()};
  const uint32_t channels = kda.heads * kda.head_size;
  const uint32_t tap_count = settings.count({"ssm.conv_kernel", "linear_conv_kernel_dim"}, kMostTaps);
  for (size_t i = 0; i < kda.inputs.size(); ++i) {
    const std::string letter(1, "qkv"[i]);
    kda.inputs[i] =
        tensors.matrix(layer.weight({"attn_" + letter, "self_attn." + letter + "_proj"}), channels, layer.width);
    kda.taps[i] =
        tensors.taps(layer.weight({"ssm_conv1d_" + letter, "self_attn." + letter + "_conv1d"}), channels, 1, tap_count);
  }
  kda.forget = read_gate(layer, "f", kda, low_rank);
  kda.output_gate = read_gate(layer, "g", kda, low_rank);
  kda.strength = tensors.matrix(layer.weight({"ssm_beta", "self_attn.b_proj"}), kda.heads, layer.width);
  kda.step_bias = tensors.vector(layer.path(settings.pick({"ssm_dt.bias", "self_attn.dt_bias"})), channels);
  // Ling's GGUFs hold them as a column.
  const std::string rates = layer.path(settings.pick({"ssm_a", "self_attn.A_log"}));
  kda.rates =
      tensors.rows_of(rates, kda.heads) > 1 ? tensors.floats(rates, kda.heads, 1) : tensors.vector(rates, kda.heads);
  kda.norm = tensors.vector(layer.weight({"ssm_norm", "self_attn.o_norm"}), kda.head_size);
  const std::string as_saved = layer.path("self_attn.dense.weight");  // by transformers, for Ling
  kda.output = tensors.matrix(tensors.has(as_saved) ? as_saved : layer.weight({"attn_output", "self_attn.o_proj"}),
                              layer.width, channels);
  return kda;
}

}  // namespace plimsoll::modeling
