#include "model/blocks/delta_net.h"

#include <cmath>
#include <tuple>
#include <utility>

#include "kernels/recurrence.h"

namespace plimsoll::modeling {
namespace {

constexpr Name kHeadSize{"ssm.state_size", "linear_key_head_dim"};
constexpr Name kKeyHeads{"ssm.group_count", "linear_num_key_heads"};
constexpr Name kValueHeads{"ssm.time_step_rank", "linear_num_value_heads"};

DeltaNet read_geometry(Settings& settings) {
  DeltaNet net{.key_heads = settings.count(kKeyHeads, kMostHeads),
               .value_heads = settings.count(kValueHeads, kMostHeads),
               .head_size = settings.count(kHeadSize, kMostConvolvedChannels)};
  if (net.head_size % kDeltaHeadStep != 0) {
    settings.refuse("{} is {}, but must be a multiple of {}", settings.key(kHeadSize), net.head_size, kDeltaHeadStep);
  }
  if (net.value_heads % net.key_heads != 0) {
    settings.refuse("{} is {}, which is not a multiple of {}, {}", settings.key(kValueHeads), net.value_heads,
                    settings.key(kKeyHeads), net.key_heads);
  }
  settings.require_neutral({"ssm.inner_size", "linear_value_head_dim"},
                           net.head_size * (settings.is_gguf() ? net.value_heads : 1),
                           "values of another size than keys");
  constexpr Name kGate{"", "output_gate_type"};
  if (const std::string_view gate = settings.text_or(kGate, "silu"); gate != "silu" && gate != "swish") {
    settings.refuse("{} is \"{}\", but only silu is supported", settings.key(kGate), printable(gate));
  }
  return net;
}

struct Part {
  Name name;
  uint32_t rows;
};

// Two projections, which newer GGUFs keep as one.
std::pair<StoredMatrix, StoredMatrix> read_pair(const Layer& layer, Part first, Part second, std::string_view joined) {
  const std::string path = layer.weight({joined, joined});
  if (!layer.tensors.has(path)) {
    return {layer.tensors.matrix(layer.weight(first.name), first.rows, layer.width),
            layer.tensors.matrix(layer.weight(second.name), second.rows, layer.width)};
  }
  const StoredMatrix both = layer.tensors.matrix(path, first.rows + second.rows, layer.width);
  return {both.slice(0, first.rows), both.slice(first.rows, second.rows)};
}

// The state is these matrices, and then the convolution's history.
size_t matrix_floats(const DeltaNet& net) { return size_t{net.head_size} * net.head_size * net.value_heads; }

}  // namespace

void DeltaNet::needs(Needs& needs) const {
  needs.add_matrices({input, strength, time_step, gate, output});
  needs.add_vectors({taps, step_bias, rates, norm});
  needs.state_floats = matrix_floats(*this) + size_t{taps.rows} * (taps.columns - 1);
}

DeltaNet::Scratch DeltaNet::carve(ScratchArena& arena) const {
  return {.inputs = arena.take(input.rows),
          .gates = arena.take(gate.rows),
          .strengths = arena.take(value_heads),
          .steps = arena.take(value_heads),
          .results = arena.take(gate.rows)};
}

Status DeltaNet::run(const Step& step, const Scratch& scratch) const {
  constexpr float kLengthEpsilon = 1e-6F;
  Device& device = step.device;
  const DeviceFloats heads = scratch.inputs.as_heads(head_size), results = scratch.results.as_heads(head_size);
  const DeviceFloats queries = heads.take_heads(0, key_heads), keys = heads.take_heads(key_heads, key_heads);
  device.multiply(
      step.input,
      {{input, scratch.inputs}, {gate, scratch.gates}, {strength, scratch.strengths}, {time_step, scratch.steps}});
  device.convolve(heads, taps, true, step.context->state.after(matrix_floats(*this)));
  device.set_length(queries, {.length = 1 / std::sqrt(static_cast<float>(head_size)), .epsilon = kLengthEpsilon});
  device.set_length(keys, {.epsilon = kLengthEpsilon});
  device.apply_delta_rule({.queries = queries,
                           .keys = keys,
                           .values = heads.take_heads(2 * key_heads, value_heads),
                           .grouped_heads = grouped_heads,
                           .steps = scratch.steps,
                           .strengths = scratch.strengths,
                           .step_bias = step_bias,
                           .rates = rates,
                           .logarithmic_rates = logarithmic_rates,
                           .out = results},
                          step.context->state);
  device.rms_norm(results, norm, step.epsilon, results);
  device.swiglu(scratch.gates, scratch.results);
  device.multiply(scratch.gates, {{output, step.output}});
  return {};
}

DeltaNet read_delta_net(const Layer& layer) {
  Settings& settings = layer.settings;
  Tensors& tensors = layer.tensors;
  DeltaNet net = read_geometry(settings);
  net.grouped_heads = net.logarithmic_rates = !settings.is_gguf();
  const uint32_t value_width = net.value_heads * net.head_size;
  const uint32_t channels = 2 * net.key_heads * net.head_size + value_width;
  std::tie(net.input, net.gate) = read_pair(layer, {{"attn_qkv", "linear_attn.in_proj_qkv"}, channels},
                                            {{"attn_gate", "linear_attn.in_proj_z"}, value_width}, "attn_qkv_gate");
  std::tie(net.strength, net.time_step) =
      read_pair(layer, {{"ssm_beta", "linear_attn.in_proj_b"}, net.value_heads},
                {{"ssm_alpha", "linear_attn.in_proj_a"}, net.value_heads}, "ssm_beta_alpha");
  net.taps = tensors.taps(layer.weight({"ssm_conv1d", "linear_attn.conv1d"}), channels, 1,
                          settings.count({"ssm.conv_kernel", "linear_conv_kernel_dim"}, kMostTaps));
  net.step_bias = tensors.vector(layer.path(settings.pick({"ssm_dt.bias", "linear_attn.dt_bias"})), net.value_heads);
  net.rates = tensors.vector(layer.path(settings.pick({"ssm_a", "linear_attn.A_log"})), net.value_heads);
  // This one norm is stored as it is used.
  net.norm = tensors.vector(layer.weight({"ssm_norm", "linear_attn.norm"}), net.head_size);
  net.output = tensors.matrix(layer.weight({"ssm_out", "linear_attn.out_proj"}), layer.width, value_width);
  return net;
}

}  // namespace plimsoll::modeling
