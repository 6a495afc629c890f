#include "model/blocks/net_routed_moe.h"

#include "model/blocks/moe.h"

namespace plimsoll::modeling {
namespace {

constexpr std::string_view kRouterInput = "router input";
constexpr auto kLayouts = std::to_array<ExpertLayout>({{"mlp.gate.down_proj.weight", kFusedExperts.experts}});

}  // namespace

void NetRoutedMoe::needs(Needs& needs) const {
  needs.add_matrices({down, first, second, last});
  needs.add_vectors({down_bias, carry_scale, norm, first_bias, second_bias});
  needs.add_experts(experts);
  needs.carried.push_back({kRouterInput, down.rows});
}

NetRoutedMoe::Scratch NetRoutedMoe::carve(ScratchArena& arena) const {
  return {.even = arena.take(down.rows), .odd = arena.take(down.rows), .logits = arena.take(experts.choices())};
}

Status NetRoutedMoe::run(const Step& step, const Scratch& scratch) const {
  Device& device = step.device;
  const auto linear = [&](DeviceFloats in, const StoredMatrix& matrix, const StoredMatrix& bias, DeviceFloats out) {
    device.multiply(in, {{matrix, out}});
    device.add_bias(out, bias);
  };
  const DeviceFloats carried = step.carried<float>(kRouterInput);
  linear(step.input, down, down_bias, scratch.even);
  device.add(carried, carry_scale, scratch.even);
  device.copy(scratch.even, carried);
  device.rms_norm(scratch.even, norm, step.epsilon, scratch.even);
  linear(scratch.even, first, first_bias, scratch.odd);
  device.gelu(scratch.odd);
  linear(scratch.odd, second, second_bias, scratch.even);
  device.gelu(scratch.even);
  device.multiply(scratch.even, {{last, scratch.logits}});
  device.route(step.sublayer, experts, scratch.logits);
  device.clear(step.output);
  return device.run_experts(experts, step.input, step.output);
}

NetRoutedMoe read_net_routed_moe(const Layer& layer) {
  Settings& settings = layer.settings;
  Tensors& tensors = layer.tensors;
  constexpr Name kFirst{"ffn_router_fc1", "mlp.gate.router_mlp.fc1"},
      kSecond{"ffn_router_fc2", "mlp.gate.router_mlp.fc2"};
  const uint32_t width = settings.count({"router_hidden_size", "router_hidden_size"}, kMostWidth);
  settings.require_neutral({"expert_used_count", "num_experts_per_tok"}, 1, "more than one expert for a token");
  Moe moe = read_moe(layer, {.width = {"expert_feed_forward_length", "moe_intermediate_size"},
                             .checkpoint_layouts = kLayouts,
                             .router_rows = width});
  moe.experts.may_skip = true;
  const uint32_t choices = moe.experts.choices();
  moe.experts.choice_bias =
      tensors.vector(layer.path(settings.pick({"exp_probs_b.bias", "mlp.gate.balancing_biases"})), choices);
  const std::string carry_scale = layer.path(settings.pick({"ffn_router_eda.weight", "mlp.gate.router_states_scale"}));
  if (layer.index == 0) tensors.skip(carry_scale);  // nothing is carried to it
  return {.down = moe.router,
          .down_bias = tensors.vector(layer.bias({"ffn_gate_inp", "mlp.gate.down_proj"}), width),
          .carry_scale = layer.index > 0 ? tensors.vector(carry_scale, width) : StoredMatrix{},
          .norm = tensors.norm(layer.weight({"ffn_router_norm", "mlp.gate.router_mlp.norm"}), width),
          .first = tensors.matrix(layer.weight(kFirst), width, width),
          .first_bias = tensors.vector(layer.bias(kFirst), width),
          .second = tensors.matrix(layer.weight(kSecond), width, width),
          .second_bias = tensors.vector(layer.bias(kSecond), width),
          .last = tensors.matrix(layer.weight({"ffn_router_out", "mlp.gate.router_mlp.out_proj"}), choices, width),
          .experts = std::move(moe.experts)};
}

}  // namespace plimsoll::modeling
