#include "model/blocks/delta_net.h"

#include <cmath>
#include <tuple>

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
  return net;
}

bool read_sigmoid_gate(Settings& settings, bool allowed) {
  constexpr Name kGate{"", "output_gate_type"};
  const std::string_view gate = settings.text_or(kGate, allowed && settings.is_gguf() ? "sigmoid" : "silu");
  if (gate != "silu" && gate != "swish" && !(allowed && gate == "sigmoid")) {
    settings.refuse("{} is \"{}\", but only silu {} supported", settings.key(kGate), printable(gate),
                    allowed ? "and sigmoid are" : "is");
  }
  return gate == "sigmoid";
}

uint32_t value_width(const DeltaNet& net) { return net.value_heads * net.head_size; }
uint32_t channels(const DeltaNet& net) { return 2 * net.key_heads * net.head_size + value_width(net); }

void read_projections(const Layer& layer, bool by_key_head, DeltaNet& net) {
  const std::string joined = layer.weight({"ssm_in", "linear_attn.in_proj_qkvz"});
  if (by_key_head && (!layer.settings.is_gguf() || layer.tensors.has(joined))) {
    net.input_and_gate = layer.tensors.matrix(joined, channels(net) + value_width(net), layer.width);
  } else {
    std::tie(net.input, net.gate) =
        layer.read_pair({{"attn_qkv", "linear_attn.in_proj_qkv"}, channels(net)},
                        {{"attn_gate", "linear_attn.in_proj_z"}, value_width(net)}, {"attn_qkv_gate", ""}, layer.width);
  }
  if (by_key_head) {
    net.strength_and_step =
        layer.tensors.matrix(layer.weight({"ssm_ba", "linear_attn.in_proj_ba"}), 2 * net.value_heads, layer.width);
  } else {
    std::tie(net.strength, net.time_step) =
        layer.read_pair({{"ssm_beta", "linear_attn.in_proj_b"}, net.value_heads},
                        {{"ssm_alpha", "linear_attn.in_proj_a"}, net.value_heads}, {"ssm_beta_alpha", ""}, layer.width);
  }
}

// `joined` holds each key head's share of every part, and then the next head's.
void deal_out(Device& device, DeviceFloats joined, uint32_t key_heads, std::initializer_list<DeviceFloats> parts) {
  if (joined.size == 0) return;
  uint32_t first = 0;
  for (const DeviceFloats& part : parts) {
    const uint32_t share = part.size / key_heads;
    device.copy(joined.as_heads(joined.size / key_heads).take_values(first, share), part.as_heads(share));
    first += share;
  }
}

// The state is these matrices, and then the convolution's history.
size_t matrix_floats(const DeltaNet& net) { return size_t{net.head_size} * net.head_size * net.value_heads; }

}  // namespace

void DeltaNet::needs(Needs& needs) const {
  needs.add_divisible({input, strength, time_step, gate, output, input_and_gate, strength_and_step});
  needs.add_vectors({taps, step_bias, rates, norm});
  needs.state_floats = matrix_floats(*this) + size_t{taps.rows} * (taps.columns - 1);
  needs.state_inputs = size_t{2} * (channels(*this) + value_heads);
  needs.delta_heads = value_heads;
  needs.delta_size = head_size;
}

DeltaNet::Scratch DeltaNet::carve(ScratchArena& arena) const {
  return {.inputs = arena.take(channels(*this)),
          .gates = arena.take(value_width(*this)),
          .strengths = arena.take(value_heads),
          .steps = arena.take(value_heads),
          .results = arena.take(value_width(*this)),
          .inputs_and_gates = arena.take(input_and_gate.rows),
          .strengths_and_steps = arena.take(strength_and_step.rows)};
}

Status DeltaNet::run(const Step& step, const Scratch& scratch) const {
  constexpr float kLengthEpsilon = 1e-6F;
  Device& device = step.device;
  const DeviceFloats heads = scratch.inputs.as_heads(head_size), results = scratch.results.as_heads(head_size);
  const DeviceFloats queries = heads.take_heads(0, key_heads), keys = heads.take_heads(key_heads, key_heads);
  device.multiply(step.input, {{input, scratch.inputs},
                               {gate, scratch.gates},
                               {strength, scratch.strengths},
                               {time_step, scratch.steps},
                               {input_and_gate, scratch.inputs_and_gates},
                               {strength_and_step, scratch.strengths_and_steps}});
  const uint32_t key_width = key_heads * head_size;
  deal_out(device, scratch.inputs_and_gates, key_heads,
           {scratch.inputs.take_values(0, key_width), scratch.inputs.take_values(key_width, key_width),
            scratch.inputs.take_values(2 * key_width, scratch.gates.size), scratch.gates});
  deal_out(device, scratch.strengths_and_steps, key_heads, {scratch.strengths, scratch.steps});
  device.convolve(heads, {.weights = taps, .then_silu = true}, step.context->state.after(matrix_floats(*this)));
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
  if (sigmoid_gate) {
    device.gate_by_sigmoid(scratch.results, scratch.gates);
  } else {
    device.swiglu(scratch.gates, scratch.results);
  }
  device.multiply(sigmoid_gate ? scratch.results : scratch.gates, {{output, step.output}});
  return {};
}

DeltaNet read_delta_net(const Layer& layer, const DeltaNetOptions& options) {
  Settings& settings = layer.settings;
  Tensors& tensors = layer.tensors;
  DeltaNet net = read_geometry(settings);
  net.sigmoid_gate = read_sigmoid_gate(settings, options.may_gate_by_sigmoid);
  net.logarithmic_rates = !settings.is_gguf();
  net.grouped_heads = !settings.is_gguf() || options.by_key_head;
  read_projections(layer, options.by_key_head, net);
  net.taps = tensors.taps(layer.weight({"ssm_conv1d", "linear_attn.conv1d"}), channels(net), 1,
                          settings.count({"ssm.conv_kernel", "linear_conv_kernel_dim"}, kMostTaps));
  net.step_bias = tensors.vector(layer.path(settings.pick({"ssm_dt.bias", "linear_attn.dt_bias"})), net.value_heads);
  net.rates = tensors.vector(layer.path(settings.pick({"ssm_a", "linear_attn.A_log"})), net.value_heads);
  // This one norm is stored as it is used.
  net.norm = tensors.vector(layer.weight({"ssm_norm", "linear_attn.norm"}), net.head_size);
  net.output = tensors.matrix(layer.weight({"ssm_out", "linear_attn.out_proj"}), layer.width, value_width(net));
  return net;
}

}  // namespace plimsoll::modeling
